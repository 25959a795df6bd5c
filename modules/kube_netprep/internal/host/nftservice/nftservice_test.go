package nftservice

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/host/fixture"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/molecule/lab"
)

func places(flush *node.RulesetFlush) []node.Place {
	if flush == nil {
		return nil
	}
	return append(flush.InRules, flush.InUnit...)
}

func TestRulesetFlushFollowsTheUnit(t *testing.T) {
	const unit, wanted = "/usr/lib/systemd/system/nftables.service", "/etc/systemd/system/sysinit.target.wants/nftables.service"
	installed := fixture.Files{
		unit:                           "[Service]\nExecStart=/usr/sbin/nft -f /etc/nftables.conf\n",
		"/etc/nftables.conf":           "#!/usr/sbin/nft -f\n\nflush ruleset\n",
		"/etc/sysconfig/nftables.conf": "#include \"/etc/nftables.conf\"\n",
		"/etc/nftables/main.nft":       "flush ruleset\n",
	}
	enabled := fixture.Files{wanted: "-> " + unit}
	enterprise := fixture.Files{unit: "[Service]\nExecStart=/sbin/nft -f /etc/sysconfig/nftables.conf\n"}
	for name, c := range map[string]struct {
		changes []fixture.Files
		want    []node.Place
	}{
		"not enabled":      {nil, nil},
		"enabled":          {[]fixture.Files{enabled}, []node.Place{{File: "/etc/nftables.conf", Line: 3}}},
		"masked":           {[]fixture.Files{enabled, {"/etc/systemd/system/nftables.service": "-> /dev/null"}}, nil},
		"Enterprise Linux": {[]fixture.Files{enabled, enterprise}, nil},
		"with its sample": {
			[]fixture.Files{enabled, enterprise, {"/etc/sysconfig/nftables.conf": "include \"nftables/main.nft\"\n"}}, []node.Place{{File: "/etc/nftables/main.nft", Line: 1}},
		},
		"overridden": {[]fixture.Files{enabled, {"/etc/systemd/system/nftables.service.d/a.conf": "[Service]\nExecStart=\nExecStart=nft -f /etc/own.nft\n"}}, nil},
		"in the unit": {
			[]fixture.Files{enabled, {unit: "[Service]\nExecReload=nft 'flush ruleset; include \"/a\";'\nExecStop=nft flush ruleset\nExecStopPost=nft flush ruleset bridge\n"}},
			[]node.Place{{File: unit, Line: 2}, {File: unit, Line: 3}},
		},
		"continued":               {[]fixture.Files{enabled, {unit: "[Service]\nExecStop=/usr/sbin/nft flush \\\n  ruleset\n"}}, []node.Place{{File: unit, Line: 2}}},
		"continued, and harmless": {[]fixture.Files{enabled, {unit: "[Service]\nExecStop=/usr/sbin/nft flush ruleset \\\n  bridge\n"}}, nil},
		"circular":                {[]fixture.Files{enabled, {"/etc/nftables.conf": "include \"/etc/nftables.conf\"\n"}}, nil},
	} {
		assert.Equal(t, c.want, places(Observe(fixture.Root(t, append([]fixture.Files{installed}, c.changes...)...))), name)
	}
	assert.Nil(t, Observe(fixture.Root(t, enabled, fixture.Files{"/etc/nftables.conf": "flush ruleset"})), "the package was removed")
}

func TestRulesetFlushAgreesWithNft(t *testing.T) {
	t.Parallel()
	if !lab.InNode(t, lab.With("tools")) {
		return
	}
	assert.Nil(t, Observe(hostfs.Host), "installing the package does not enable it")
	fixture.Sh(t, "systemctl enable nftables")
	for file, text := range map[string]string{"/etc/on/a.nft": "\tflush  ruleset\n", "/etc/off/.a.nft": "flush ruleset\n", "/etc/off/b.nft": "\n"} {
		require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o755))
		require.NoError(t, os.WriteFile(file, []byte(text), 0o644))
	}
	for _, config := range []string{
		hostfs.Host.Text("/etc/nftables.conf"),
		"# flush ruleset", "flush ruleset # all", "flush ruleset ip", "flush ruleset bridge", "flush ruleset inet",
		"table inet own; flush table inet own", "table inet own; flush ruleset; table inet own",
		`table inet own { comment "a; flush ruleset; b"; }`, `table inet own { comment "#"; }; flush ruleset`,
		`include "/etc/on/*.nft"`, `include "on/a.nft"`, `include "/etc/off/*"`, `# include "/etc/on/a.nft"`,
	} {
		require.NoError(t, os.WriteFile("/etc/nftables.conf", []byte(config+"\n"), 0o644))
		left := fixture.Sh(t, "nft add table ip kube-proxy; nft -f /etc/nftables.conf; nft list tables; nft flush ruleset")
		assert.Equal(t, !strings.Contains(left, "kube-proxy"), len(Observe(hostfs.Host).InRules) > 0, config)
	}
}
