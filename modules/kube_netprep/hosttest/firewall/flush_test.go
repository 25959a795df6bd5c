package firewall_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// runUnit runs the commands that systemd would for each key, with the drop-ins applied.
func runUnit(h *lab.Host, keys ...string) {
	unit := h.Sh("cat /usr/lib/systemd/system/nftables.service /etc/systemd/system/nftables.service.d/*.conf 2>/dev/null || true")
	for _, key := range keys {
		var commands []string
		for line := range strings.Lines(unit) {
			if command, found := strings.CutPrefix(strings.TrimSpace(line), key+"="); found && command == "" {
				commands = nil
			} else if found {
				commands = append(commands, command)
			}
		}
		h.Sh(strings.Join(commands, "\n"))
	}
}

func TestNftablesServiceThatFlushes(t *testing.T) {
	t.Parallel()
	h := lab.Node(t, lab.With("tools"))
	args := lab.Args{"kube_proxy_mode": "nftables"}
	requireReady(t, h.MustApply(args))
	survivesARestart := func() bool {
		h.Sh("nft add table ip kube-proxy")
		runUnit(h, "ExecStop", "ExecStart", "ExecReload")
		assert.Equal(t, "1", h.Sh("nft list table inet filter | grep -c 'dport 1 '"), "the site's rules are there once")
		return strings.Contains(h.Sh("nft list tables"), "kube-proxy")
	}

	h.Sh("systemctl enable nftables; echo 'add rule inet filter input tcp dport 1 accept' >>/etc/nftables.conf")
	finding := onlyWarning(t, h, args, "ruleset_flushed")
	assert.Contains(t, finding.Message, "/etc/nftables.conf:"+h.Sh("grep -n '^flush ruleset' /etc/nftables.conf | cut -d: -f1"))
	require.False(t, survivesARestart())
	waived := h.MustApply(args.With(lab.Args{"ignore_findings": "ruleset_flushed"}))
	assert.Empty(t, waived.Warnings)
	assert.Equal(t, "info", waived.Finding("ruleset_flushed").Severity)

	// Mending the rules alone is not enough, since the unit flushes when it stops.
	h.Sh("cp /etc/nftables.conf /tmp; sed -i 's/^flush ruleset/destroy table inet filter/' /etc/nftables.conf")
	require.False(t, survivesARestart())
	assert.Equal(t, "/usr/lib/systemd/system/nftables.service", onlyWarning(t, h, args, "ruleset_flushed").Subject)

	h.Sh("cp /tmp/nftables.conf /etc")
	paste(h, finding.Fix)
	requireReady(t, h.MustApply(args))
	assert.True(t, survivesARestart())
}

func hostPortSurvivesAReload(h *lab.Host, p product) bool {
	h.Sh("iptables -t nat -A PREROUTING -p tcp --dport 80 -j DNAT --to-destination 10.244.0.5; " + p.reload)
	return strings.Contains(h.Sh("iptables -t nat -S"), "DNAT")
}

func TestFirewallReloadThatFlushes(t *testing.T) {
	forBoth(t, func(t *testing.T, p product) {
		h := lab.Node(t, withFirewalls)
		h.Sh(map[string]string{
			"firewalld": "sed -i s/^FirewallBackend=.*/FirewallBackend=iptables/ /etc/firewalld/firewalld.conf",
			"ufw":       "sed -i s/^MANAGE_BUILTINS=.*/MANAGE_BUILTINS=yes/ /etc/default/ufw",
		}[p.name])
		p.switchOn(h)
		require.False(t, hostPortSurvivesAReload(h, p))
		finding := h.Check(calico).Finding("ruleset_flushed")
		require.Contains(t, finding.Message, "hostPort")

		paste(h, finding.Fix)
		assert.True(t, hostPortSurvivesAReload(h, p))
		assert.Zero(t, h.Check(calico).Finding("ruleset_flushed"))
	})
}
