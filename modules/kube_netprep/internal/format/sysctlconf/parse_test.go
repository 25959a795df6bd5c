package sysctlconf

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var files = map[string]struct {
	content string
	want    []string
}{
	"comments":            {"# a.b=1\n  ; a.b=2\n\na.b=3", []string{"4 a.b=3"}},
	"tabs and CRLF":       {"\ta.b\t=\t1\t2 \r\n\r\nc.d = x\r\n", []string{"1 a.b=1\t2", "3 c.d=x"}},
	"byte order mark":     {"\ufeffa.b=1\na.c=1", []string{"1 \ufeffa.b=1", "2 a.c=1"}},
	"broken lines":        {"a.b\n=1\n-\n[section]\na.c=1", []string{"5 a.c=1"}},
	"paths":               {"a/b.c/d=1\n/a//b=2", []string{"1 a.b/c.d=1", "2 a.b=2"}},
	"ignored errors":      {"-a.b = 1", []string{"1 a.b=1"}},
	"exclusion":           {"a.*=1\n-a.b", []string{"1 a.*=1", "2 -a.b"}},
	"empty value":         {"a.b =", []string{"1 a.b="}},
	"comment after value": {"a.b = 1 2 # why\na.c = 1#x\na.d = |run a=b # c", []string{"1 a.b=1 2", "2 a.c=1#x", "3 a.d=|run a=b # c"}},
}

func TestParse(t *testing.T) {
	for name, file := range files {
		var got []string
		for _, e := range Parse("f", file.content) {
			if e.Exclusion {
				got = append(got, fmt.Sprintf("%d -%s", e.Line, e.Key))
			} else {
				got = append(got, fmt.Sprintf("%d %s=%s", e.Line, e.Key, e.Value))
			}
		}
		assert.Equal(t, file.want, got, name)
	}
}

// Whatever an earlier file holds, ours decides forwarding when it names both of its keys.
func FuzzParse(f *testing.F) {
	for _, file := range files {
		f.Add(file.content)
	}
	f.Add("net.ipv4.ip_forward=1\nnet.ipv4.conf.all.forwarding=0\nnet.ipv4.*=0\nnet.[=1")
	f.Fuzz(func(t *testing.T, content string) {
		lines := strings.Split(content, "\n")
		for _, e := range Parse("f", content) {
			require.Contains(t, lines[e.Line-1], e.Text)
		}
		config := New(map[string]string{"/etc/sysctl.d/99-other.conf": content}).With("net.ipv4.ip_forward = 1\nnet.ipv4.conf.all.forwarding = 1\n")
		for _, config.Loader = range []Loader{Systemd, Procps, BusyBox} {
			entry, _ := config.AtBoot("net.ipv4.ip_forward")
			require.Equal(t, "1", entry.Value)
		}
	})
}
