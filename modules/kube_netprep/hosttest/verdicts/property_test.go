package verdicts_test

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/host/fixture"
	"kube_netprep/modules/kube_netprep/internal/host/netns"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/probe/dial"
	"kube_netprep/modules/kube_netprep/internal/run"
	"kube_netprep/molecule/lab"
)

// seeds is how many policies the three dialects of the kernel meet. firewalld and ufw, which load slowly, meet every third. The tag full raises it.
var seeds = 9

var sh = fixture.Sh

// dialect loads a policy, and removes it again.
type dialect struct {
	name   string
	load   func(*testing.T, policy)
	remove string
	// files is set for a firewall that is judged by them.
	files func(policy) fixture.Files
}

func script(text func(policy) string) func(*testing.T, policy) {
	return func(t *testing.T, p policy) { sh(t, text(p)) }
}

func withFiles(files func(policy) fixture.Files, start string) func(*testing.T, policy) {
	return func(t *testing.T, p policy) {
		for path, content := range files(p) {
			require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
		}
		sh(t, start)
	}
}

var dialects = []dialect{
	{name: "nft", load: script(policy.nft)},
	{name: "iptables", load: script(func(p policy) string { return p.iptables("iptables-nft") })},
	{name: "legacy", load: script(func(p policy) string { return p.iptables("iptables-legacy") })},
	{name: "ufw", files: policy.ufw, load: withFiles(policy.ufw, "/usr/lib/ufw/ufw-init start"), remove: "echo ENABLED=no >/etc/ufw/ufw.conf"},
	{
		name: "firewalld", files: policy.firewalld,
		load:   withFiles(policy.firewalld, "setsid firewalld --nofork >/dev/null 2>&1 </dev/null &\n"+lab.Until("firewall-cmd -q --state 2>/dev/null")),
		remove: "export pid=$(cat /run/firewalld.pid); kill $pid; " + lab.Until("[ ! -e /proc/$pid ]"),
	},
}

// The kernel lets go of an ipset a moment after its rule.
var removeRules = `nft flush ruleset
printf '*filter\n:INPUT ACCEPT\n:FORWARD ACCEPT\n:OUTPUT ACCEPT\nCOMMIT\n*nat\nCOMMIT\n' | iptables-legacy-restore
conntrack -F 2>/dev/null; ` + lab.Until("ipset destroy")

func TestEveryDialectAgreesWithRealConnections(t *testing.T) {
	if !lab.InNode(t, lab.With("firewalld", "tools", "ufw")) {
		return
	}
	network, counts := newNetwork(t), map[node.CheckOutcome]int{}
	for seed := range seeds {
		p := randomPolicy(seed)
		var agreed map[string]node.CheckOutcome
		for _, d := range dialects {
			if d.files != nil && seed%3 != 0 {
				continue
			}
			about := fmt.Sprintf("seed %d in %s:\n%s", seed, d.name, p.iptables("iptables"))
			d.loadAll(t, p)
			outcomes := checkMode(t)
			if agreed == nil {
				agreed = outcomes
			}
			assert.Equal(t, agreed, outcomes, about)
			network.confirm(t, outcomes, about)
			for name := range network {
				counts[outcomes[name]]++
			}
			sh(t, d.remove+"\n"+removeRules)
		}
	}
	all := counts[node.Passed] + counts[node.Failed] + counts[node.Untested]
	t.Logf("of %d verdicts, %d passed, %d were blocked, and %d were unknown", all, counts[node.Passed], counts[node.Failed], counts[node.Untested])
	assert.Greater(t, min(counts[node.Passed], counts[node.Failed]), all/5, "the policies must be of both kinds")
	assert.Less(t, counts[node.Untested], all/8)
}

func (d dialect) loadAll(t *testing.T, p policy) {
	if d.load(t, p); p.besideProxy {
		// kube-proxy puts its jumps first. The match nfacct only feeds its metrics, and needs objects that it makes itself.
		sh(t, `sed -E 's/^-A (INPUT|FORWARD|OUTPUT) /-I \1 /; s/-m nfacct --nfacct-name +[a-z_]+//' testdata/kube-proxy.rules | `+
			map[bool]string{false: "iptables-nft", true: "iptables-legacy"}[d.name == "legacy"]+"-restore --noflush")
	}
}

func checkMode(t *testing.T) map[string]node.CheckOutcome {
	opts, _, err := run.Parse(cluster)
	require.NoError(t, err)
	done, err := run.Do(run.Request{Options: opts, Check: true})
	require.NoError(t, err)
	return outcomesOf(done.Last.Checks)
}

func outcomesOf(checks []node.Check) map[string]node.CheckOutcome {
	outcomes := map[string]node.CheckOutcome{}
	for _, check := range checks {
		// For NodePorts the dialects really differ: kube-proxy opens only iptables, and firewalld passes what is translated.
		if lists.HasAnyPrefix(check.Name, "firewall/", "pods/") && check.Name != "pods/forward/nodeports" {
			outcomes[check.Name] = check.Outcome
		}
	}
	return outcomes
}

// network holds the real connections that each check stands for.
type network map[string][]dial.Test

func newNetwork(t *testing.T) network {
	sh(t, "systemctl -q disable firewalld; mkdir -p /run/dbus; dbus-daemon --system >/dev/null 2>&1; sysctl -qw net.ipv4.ip_forward=1")
	// attach makes a namespace behind an interface of the host.
	attach := func(link, gateway string, addresses ...string) (ends []dial.End) {
		space, err := netns.New()
		require.NoError(t, err)
		t.Cleanup(space.Close)
		path := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), space.FD())
		inside := "nsenter --net=" + path + " ip "
		text := fmt.Sprintf("ip link add %s up type veth peer name eth0 netns %s; ip address add %s/24 dev %[1]s; %[4]s link set eth0 up\n", link, path, gateway, inside)
		for _, address := range addresses {
			text += inside + "address add " + address + "/24 dev eth0\n"
			ends = append(ends, dial.End{Space: space, At: netip.MustParseAddrPort(address + ":0")})
		}
		sh(t, text+inside+"route add default via "+gateway)
		return ends
	}
	host := []dial.End{{At: netip.MustParseAddrPort(hostAddress + ":0")}}
	peers, one, two := attach("lan0", hostAddress, firstPeer, secondPeer), attach("cali1", "10.244.1.1", "10.244.1.2"), attach("cali2", "10.244.200.1", "10.244.200.2")
	all, served := network{}, map[string]bool{}
	add := func(check string, protocol uint8, clients, servers []dial.End, ports ...uint16) {
		for _, server := range servers {
			for _, port := range ports {
				if server.At = netip.AddrPortFrom(server.At.Addr(), port); !served[server.At.String()] {
					listener, err := server.ServeEcho(protocol)
					require.NoError(t, err)
					t.Cleanup(func() { _ = listener.Close() })
					served[server.At.String()] = true
				}
				for _, client := range clients {
					all[check] = append(all[check], dial.Test{Protocol: protocol, From: client, To: server, Talk: dial.Echo})
				}
			}
		}
	}
	pods := slices.Concat(one, two)
	add("firewall/input/10250-tcp", dial.TCP, peers, host, 10250)
	add("firewall/input/6443-tcp", dial.TCP, peers, host, 6443)
	add("firewall/input/2379-2380-tcp", dial.TCP, peers[:1], host, 2379, 2380)
	add("firewall/input/4789-udp", dial.UDP, peers, host, 4789)
	add("firewall/output/10250-tcp", dial.TCP, host, peers, 10250)
	add("firewall/output/6443-tcp", dial.TCP, host, peers, 6443)
	add("firewall/output/4789-udp", dial.UDP, host, peers, 4789)
	add("pods/to-node/10250-tcp", dial.TCP, pods, host, 10250)
	add("pods/from-node/tcp", dial.TCP, host, pods, 8080)
	add("pods/to-other-nodes/tcp", dial.TCP, pods, peers, 6443)
	for _, way := range [][2][]dial.End{{one, two}, {two, one}} {
		add("pods/forward/tcp", dial.TCP, way[0], way[1], 8080)
		add("pods/forward/udp", dial.UDP, way[0], way[1], 53)
	}
	return all
}

// confirm requires that every connection of a check that passed works, and that one of a check that failed does not.
func (n network) confirm(t *testing.T, outcomes map[string]node.CheckOutcome, about string) {
	var checks sync.WaitGroup
	for name, tests := range n {
		checks.Go(func() {
			// A rule decides alike for all that come after the first, and a drop is only waited for briefly.
			patience := map[node.CheckOutcome]time.Duration{node.Passed: 20 * time.Second, node.Failed: 150 * time.Millisecond}[outcomes[name]]
			if assert.Contains(t, outcomes, name) && patience > 0 {
				broken := slices.ContainsFunc(tests, func(test dial.Test) bool { return test.TryFor(patience) != nil })
				assert.Equal(t, outcomes[name] == node.Failed, broken, "%s %s, %s", name, outcomes[name], about)
			}
		})
	}
	checks.Wait()
}
