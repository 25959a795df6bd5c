package sysctlconf

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCanonicalTakesEitherSpelling(t *testing.T) {
	for key, want := range map[string]string{
		"net.ipv4.ip_forward":                "net.ipv4.ip_forward",
		"net/ipv4/ip_forward":                "net.ipv4.ip_forward",
		"net.bridge.bridge-nf-call-iptables": "net.bridge.bridge-nf-call-iptables",
		"net/ipv4/conf/eth0.100/rp_filter":   "net.ipv4.conf.eth0/100.rp_filter",
		"net.ipv4.conf.eth0/100.rp_filter":   "net.ipv4.conf.eth0/100.rp_filter",
	} {
		name, err := Canonical(key)
		require.NoError(t, err)
		assert.Equal(t, want, name)
	}
	assert.Equal(t, "net/ipv4/conf/eth0.100/rp_filter", Path("net.ipv4.conf.eth0/100.rp_filter"))
}

var badNames = []string{
	"", "net", "net.", "net..ipv4", "/etc/passwd", "../etc/passwd", "net/../../etc/passwd", "net.//.//.etc.passwd", "net/./ipv4",
	"net.ipv4.conf.*.rp_filter", "net.ipv[46].x", "-net.ipv4.ip_forward", "#net.x", "net.x=1", "net.x\nvm.y", "net.x y", "net.x\x00",
	"net.é", "net." + strings.Repeat("x", 300),
}

func TestCanonicalRefuses(t *testing.T) {
	for _, key := range badNames {
		_, err := Canonical(key)
		assert.Error(t, err, "%q", key)
	}
}

func TestSameValue(t *testing.T) {
	for _, pair := range [][2]string{{"1", " 1\n"}, {"4096\t87380  6291456", "4096 87380 6291456"}, {"0x10", "16"}, {"010", "8"}, {"-1", "-01"}, {"", " "}} {
		assert.True(t, SameValue(pair[0], pair[1]), "%q", pair)
	}
	for _, pair := range [][2]string{{"1", "0"}, {"1", "1 1"}, {"010", "10"}, {"+1", "1"}, {"0b1", "1"}, {"1_0", "10"}, {"bbr", "BBR"}, {"", "0"}} {
		assert.False(t, SameValue(pair[0], pair[1]), "%q", pair)
	}
}

func FuzzCanonical(f *testing.F) {
	for _, key := range append(badNames, "net/ipv4/conf/eth0.100/rp_filter") {
		f.Add(key)
	}
	f.Fuzz(func(t *testing.T, key string) {
		name, err := Canonical(key)
		if err != nil {
			return
		}
		require.True(t, filepath.IsLocal(Path(name)))
		require.Equal(t, filepath.Clean(Path(name)), Path(name))
		again, err := Canonical(Path(name))
		require.NoError(t, err)
		require.Equal(t, name, again)
		line := name + " = 1"
		require.Equal(t, []Entry{{File: OwnFile, Line: 1, Key: name, Value: "1", Text: line}}, Parse(OwnFile, line+"\n"))
	})
}
