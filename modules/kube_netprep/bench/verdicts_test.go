//go:build bench

package bench_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// bans writes one line for each of many addresses, of which no two are neighbours.
func bans(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format+"\n", fmt.Sprintf("100.%d.%d.%d", 64+i/25000, i/100%250, 2*(i%100)+1))
	}
	return text.String()
}

// processorTime is the least of a few runs. The two sizes cannot take turns, so the clock would measure the machine's other load.
func (p program) processorTime(t *testing.T) time.Duration {
	t.Helper()
	least := math.Inf(1)
	for range 3 {
		var user, system float64
		_, err := fmt.Sscan(p.host.Sh(lab.Quote("bash", "-c", "TIMEFORMAT='%U %S'; { time "+p.line+" >/dev/null; } 2>&1")), &user, &system)
		require.NoError(t, err)
		least = min(least, user+system)
	}
	return time.Duration(least * float64(time.Second)).Round(time.Millisecond)
}

// Each firewall bans many addresses and admits nobody. With no option given, every ban may hold a node or a pod, which is the most work.
func TestJudgingManyRules(t *testing.T) {
	iptables := func(program string) func(*lab.Host, int) {
		return func(h *lab.Host, count int) {
			h.WriteFile("/run/rules", "*filter\n:INPUT DROP [0:0]\n"+bans(count, "-A INPUT -s %s -j DROP")+"COMMIT\n")
			h.Sh(program + "-restore </run/rules")
		}
	}
	for name, c := range map[string]struct {
		load   func(*lab.Host, int)
		counts []int
	}{
		"nft": {func(h *lab.Host, count int) {
			h.WriteFile("/run/rules", "flush ruleset\ntable inet site {\nchain in {\ntype filter hook input priority 0; policy drop\n"+bans(count, "ip saddr %s drop")+"}\n}\n")
			h.Sh("nft -f /run/rules")
		}, []int{5000, 50000}},
		"iptables": {iptables("iptables-nft"), []int{5000, 50000}},
		"legacy":   {iptables("iptables-legacy"), []int{5000, 50000}},
		"ufw": {func(h *lab.Host, count int) {
			h.WriteFile("/run/bans", bans(count, "### tuple ### deny any any 0.0.0.0/0 any %[1]s in\n-A ufw-user-input -s %[1]s -j DROP\n"))
			h.Sh(`[ -e /run/stock ] || { ufw allow 22/tcp; ufw --force enable; cp /etc/ufw/user.rules /run/stock; }
				sed '/^### RULES ###/r /run/bans' /run/stock >/etc/ufw/user.rules; iptables-restore --noflush </etc/ufw/user.rules`)
		}, []int{500, 5000, 50000}},
		// firewalld itself takes many minutes to load so many rich rules, so it is only set to start at the next boot.
		"firewalld": {func(h *lab.Host, count int) {
			h.WriteFile("/etc/firewalld/zones/public.xml", "<zone>"+bans(count, `<rule family="ipv4"><source address="%s"/><drop/></rule>`)+"</zone>")
			h.Sh("systemctl --root=/ enable firewalld; mkdir -p /run/systemd/system")
		}, []int{5000, 50000}},
	} {
		t.Run(name, func(t *testing.T) {
			h := lab.Node(t, lab.With("firewalld", "time", "tools", "ufw"))
			h.InstallModule()
			h.Sh(`systemctl disable firewalld; echo '{"_ansible_check_mode": true}' >/run/args.json`)
			run := program{h, lab.ModulePath + " /run/args.json"}
			var fewer time.Duration
			for _, count := range c.counts {
				c.load(h, count)
				require.Equal(t, "failed", lab.ParseResult(t, []byte(h.Sh(run.line))).Outcome("firewall/input/10250-tcp"))
				elapsed := run.processorTime(t)
				if t.Logf("%d rules take %v", count, elapsed); fewer > 0 {
					atMost(t, fmt.Sprintf("%d rules against a tenth of them", count), ratio(elapsed, fewer), 12)
				}
				fewer = elapsed
			}
			atMost(t, "peak memory with the most rules, MB", run.peakMegabytes(t), 100)
		})
	}
}
