package sysctlconf

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

const (
	forward    = "net.ipv4.ip_forward"
	allForward = "net.ipv4.conf.all.forwarding"
	etc        = "/etc/sysctl.d/"
	vendor     = "/usr/lib/sysctl.d/"
)

type contents = map[string]string

func verdict(e Entry, decided bool) string {
	if !decided {
		return ""
	}
	return fmt.Sprintf("%s by %s:%d", e.Value, e.File, e.Line)
}

func TestAtBoot(t *testing.T) {
	for name, c := range map[string]struct {
		loader    Loader
		files     contents
		key, want string
	}{
		"no files":                       {Systemd, nil, "a.b", ""},
		"letters sort after digits":      {Systemd, contents{etc + "99-z.conf": "a.b=1", vendor + "k8s.conf": "a.b=2"}, "a.b", "2 by " + vendor + "k8s.conf:1"},
		"an empty file masks":            {Systemd, contents{etc + "a.conf": "", vendor + "a.conf": "a.b=2"}, "a.b", ""},
		"other names are not read":       {Systemd, contents{etc + "a.conf.bak": "a.b=1", etc + ".a.conf": "a.b=1", MainFile: "a.b=1"}, "a.b", ""},
		"a key beats a later pattern":    {Systemd, contents{etc + "a.conf": "a.b=1\na.*=2"}, "a.b", "1 by " + etc + "a.conf:1"},
		"a pattern":                      {Systemd, contents{etc + "a.conf": "a.[!c].d=2"}, "a.b.d", "2 by " + etc + "a.conf:1"},
		"a pattern keeps to a component": {Systemd, contents{etc + "a.conf": "a.*=2"}, "a.b.d", ""},
		"an exclusion":                   {Systemd, contents{etc + "a.conf": "a.*=2\n-a.b"}, "a.b", ""},
		"the alias":                      {Systemd, contents{OwnFile: forward + "=1", etc + "zzz.conf": allForward + "=0"}, forward, "0 by " + etc + "zzz.conf:1"},
		"a repeated value keeps its place": {
			Systemd, contents{etc + "a.conf": forward + "=1\n" + allForward + "=0", OwnFile: forward + "=1"}, forward, "0 by " + etc + "a.conf:2",
		},
		"the switch overwrites default": {
			Systemd, contents{etc + "a.conf": "net.ipv6.conf.default.forwarding=0\nnet.ipv6.conf.all.forwarding=1"}, "net.ipv6.conf.default.forwarding", "1 by " + etc + "a.conf:2",
		},
		"the switch turns redirects off": {Systemd, contents{OwnFile: acceptRedirects + "=1\n" + forward + "=1"}, acceptRedirects, "0 by " + OwnFile + ":2"},
		"a refused value sets nothing":   {Systemd, contents{etc + "a.conf": ReservedPorts + "=80, 81"}, ReservedPorts, ""},
		"a refused value voids ours":     {Systemd, contents{OwnFile: forward + "=1", etc + "zzz.conf": forward + "=yes"}, forward, "yes by " + etc + "zzz.conf:1"},
		"an exclusion voids ours":        {Systemd, contents{OwnFile: "a.b=1", etc + "zzz.conf": "-a.b"}, "a.b", " by " + etc + "zzz.conf:1"},

		"procps writes every line":      {Procps, contents{OwnFile: forward + "=1", etc + "zzz.conf": forward + "=yes"}, forward, "1 by " + OwnFile + ":1"},
		"procps ends with sysctl.conf":  {Procps, contents{OwnFile: "a.b=1", MainFile: "\na.b=2"}, "a.b", "2 by " + MainFile + ":2"},
		"BusyBox goes folder by folder": {BusyBox, contents{etc + "a.conf": "a.b=1", vendor + "z.conf": "a.b=2"}, "a.b", "1 by " + etc + "a.conf:1"},
		"BusyBox reads sysctl.conf":     {BusyBox, contents{OwnFile: "a.b=1", MainFile: "a.b=2"}, "a.b", "2 by " + MainFile + ":1"},
		"BusyBox ends with /run":        {BusyBox, contents{"/run/sysctl.d/a.conf": "a.b=1", MainFile: "a.b=2"}, "a.b", "1 by /run/sysctl.d/a.conf:1"},
		"BusyBox knows no patterns":     {BusyBox, contents{etc + "a.conf": "a.*=1"}, "a.b", ""},
	} {
		config := New(c.files)
		config.Loader = c.loader
		assert.Equal(t, c.want, verdict(config.AtBoot(c.key)), name)
	}
}

func TestLaterLoadersCanUndoTheBoot(t *testing.T) {
	config := New(contents{MainFile: forward + "=0", UFWFile: "#\nnet/ipv4/conf/all/forwarding=0"}).With(forward + " = 1\n")
	assert.Equal(t, "1 by "+OwnFile+":1", verdict(config.AtBoot(forward)))
	assert.Equal(t, "0 by "+MainFile+":1", verdict(config.OnReload(forward)))
	assert.Equal(t, "0 by "+UFWFile+":2", verdict(config.OnFirewallStart(forward)))
}

func TestASwitchThatIsOnAlreadyOverwritesNothing(t *testing.T) {
	const key = "net.ipv4.conf.eth1.forwarding"
	config := New(contents{UFWFile: forward + "=1"}).With(forward + "=1\n" + key + "=0")
	assert.Empty(t, verdict(config.OnFirewallStart(key)))
}

func TestWithReplacesOurFileInACopy(t *testing.T) {
	first := Config{}.With("a.b=1")
	second := first.With("a.c=2")
	assert.Equal(t, "1 by "+OwnFile+":1", verdict(first.AtBoot("a.b")))
	assert.Empty(t, verdict(second.AtBoot("a.b")))
}
