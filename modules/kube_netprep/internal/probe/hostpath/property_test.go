package hostpath

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/ruleset"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/podpath"
	"kube_netprep/molecule/lab"
)

// seeds is how many rulesets each CNI plugin meets. The tag full raises it.
var seeds = 12

// TestVerdictAgreesWithRealPods runs the test under random rulesets. Then it attaches pods with a real CNI plugin,
// loads each ruleset again, and connects. Reading the rules must agree with both.
func TestVerdictAgreesWithRealPods(t *testing.T) {
	for stream, plugin := range []string{"bridge", "ptp"} {
		t.Run(plugin, func(t *testing.T) {
			t.Parallel()
			if !lab.InNode(t, lab.With("containernetworking-plugins", "tools")) {
				return
			}
			sh(t, forwardEverything)
			type sample struct {
				script string
				test   podpath.Test
				found  node.HostPath
			}
			samples := make([]sample, seeds)
			for seed := range samples {
				s := &samples[seed]
				s.test = dualStack("cni0", true)
				r := &randomRuleset{Rand: rand.New(rand.NewPCG(uint64(seed), uint64(stream))), podLink: "cni0"}
				if plugin == "ptp" {
					s.test, r.podLink = dualStack("veth", false), "veth*"
				}
				s.script = r.script()
				sh(t, s.script)
				s.found = mustRun(t, s.test)
			}
			sh(t, "nft flush ruleset")
			pods := attachRealPods(t, plugin)
			worked, failed, undecided := 0, 0, 0
			for seed, s := range samples {
				sh(t, s.script)
				snapshot := ruleset.Snapshot(netfilter.Observe())
				for _, real := range pods.connections {
					i := indexOf(s.found.Losses, real.leg, real.to)
					about := fmt.Sprintf("seed %d, %s, to %s, under\n%s", seed, real.leg, real.to, s.script)
					if plugin == "bridge" && real.leg == node.PodToPod && real.to.Addr().Is6() && !pods.discoveryIsFree(t) {
						// Pods on a real bridge ask each other for their MAC addresses, and ours ask the host.
						continue
					}
					read := real.read(snapshot, s.test)
					if read == rules.Undecided {
						undecided++
					}
					assert.NotEqual(t, map[bool]rules.Outcome{true: rules.Blocked, false: rules.Passes}[i < 0], read, "the reading is wrong: %s", about)
					if i < 0 {
						worked++
						assert.NoError(t, real.try(t, 15*time.Second), "we saw no loss: %s", about)
						continue
					}
					loss := s.found.Losses[i]
					failed++
					require.NotNil(t, loss.Rule, about)
					before := packetsTakenBy(t, *loss.Rule)
					assert.Error(t, real.try(t, 100*time.Millisecond), "we named %s: %s", loss.Rule, about)
					assert.Greater(t, packetsTakenBy(t, *loss.Rule), before, "%s took no packet: %s", loss.Rule, about)
					if !loss.Rule.IsPolicy() {
						assert.Regexp(t, `comment "?`+loss.Rule.Comment+`\b`, sh(t, loss.Rule.ListCommand()), about)
					}
				}
			}
			t.Logf("%d connections worked and %d failed; reading left %d undecided", worked, failed, undecided)
			assert.Greater(t, min(worked, failed), (worked+failed)/5, "the rulesets must be of both kinds")
			assert.LessOrEqual(t, undecided, (worked+failed)/5)
		})
	}
}

func indexOf(losses []node.Loss, leg node.Leg, to netip.AddrPort) int {
	return slices.IndexFunc(losses, func(l node.Loss) bool {
		return l.Leg == leg && l.Port == to.Port() && l.IPv6 == to.Addr().Is6()
	})
}

// packetsTakenBy reads the rule's counter. For a policy it counts with a last rule, which it adds at first sight.
func packetsTakenBy(t *testing.T, rule rules.Place) int {
	chain := fmt.Sprintf("%s %s %s", rule.Chain.Family, rule.Chain.Table, rule.Chain.Name)
	list, line := "nft -a list chain "+chain, fmt.Sprintf(`counter packets (\d+) .*# handle %d\n`, rule.Handle)
	if rule.IsPolicy() {
		list, line = fmt.Sprintf("%s | grep -q policy-counter || nft add rule %s counter comment policy-counter; %[1]s", list, chain), `counter packets (\d+) .*policy-counter`
		if rule.Chain.OfIPTables() {
			list, line = strings.Join(rule.Chain.IPTables("-vxnL", rule.Chain.Name), " "), `policy DROP (\d+) packets`
		}
	}
	listed := sh(t, list)
	found := regexp.MustCompile(line).FindStringSubmatch(listed)
	require.NotNil(t, found, "%s is not in\n%s", rule, listed)
	if rule.IsPolicy() {
		require.Contains(t, strings.ToLower(listed), "policy drop")
	}
	packets, err := strconv.Atoi(found[1])
	require.NoError(t, err)
	return packets
}

// realPods are the namespaces one and two. They share no code with the test that they judge.
type realPods struct{ connections []realConnection }

type realConnection struct {
	leg node.Leg
	// client is a pod's namespace, or empty for the host.
	client string
	from   netip.Addr
	to     netip.AddrPort
}

// read is the verdict of the rules on the connection, and on the neighbour discovery that it needs.
func (c realConnection) read(snapshot rules.Ruleset, test podpath.Test) rules.Outcome {
	link := &rules.Link{Names: []string{test.PodLink}}
	if !test.Bridged {
		link.Names[0] += "0"
	}
	port := int(c.to.Port())
	asked := rules.Connection{
		IPv6: c.from.Is6(), Protocol: unix.IPPROTO_TCP, Ports: rules.Numbers(port, port),
		Peers: [][]netip.Prefix{{node.OnlyAddress(c.from)}}, Other: node.OnlyAddress(c.to.Addr()), In: link, Out: link,
	}
	switch c.leg {
	case node.PodToNode:
		asked.Out = nil
	case node.NodeToPod:
		asked.In = nil
	}
	outcome := rules.Judge(snapshot.Bases, asked, nil).Outcome
	if !asked.IPv6 {
		return outcome
	}
	// Either side's solicitation teaches both, so one that is blocked proves nothing.
	for _, discovery := range []rules.Connection{{In: link}, {Out: link, Outward: true}} {
		discovery.IPv6, discovery.Protocol, discovery.Peers = true, unix.IPPROTO_ICMPV6, [][]netip.Prefix{{podsIPv6}}
		outcome = max(outcome, min(rules.Undecided, rules.Judge(snapshot.Bases, discovery, nil).Outcome))
	}
	return outcome
}

func attachRealPods(t *testing.T, plugin string) (pods realPods) {
	sh(t, fmt.Sprintf(`sysctl -w net.ipv6.conf.default.accept_dad=0
for pod in one two; do
	ip netns add $pod
	ip netns exec $pod sysctl -w net.ipv6.conf.default.accept_dad=0
	CNI_COMMAND=ADD CNI_CONTAINERID=$pod CNI_NETNS=/run/netns/$pod CNI_IFNAME=eth0 CNI_PATH=/usr/lib/cni /usr/lib/cni/%s <<END
{"cniVersion": "0.4.0", "name": "pods", "type": "%[1]s", "bridge": "cni0", "isGateway": true, "ipam": {"type": "host-local",
 "ranges": [[{"subnet": "10.244.0.0/24"}], [{"subnet": "fd00:244::/64"}]], "routes": [{"dst": "0.0.0.0/0"}, {"dst": "::/0"}]}}
END
done`, plugin))
	for _, s := range dualStack("", false).Stacks {
		gateway := s.Pods.Addr().Next()
		second := netip.AddrPortFrom(gateway.Next().Next(), podpath.TCPPort)
		inNamespace(t, "two", func() { serve(t, second) })
		pods.connections = append(pods.connections, realConnection{node.PodToPod, "one", gateway.Next(), second})
		for _, port := range nodePorts {
			serve(t, netip.AddrPortFrom(s.Node, port))
			pods.connections = append(pods.connections, realConnection{node.PodToNode, "one", gateway.Next(), netip.AddrPortFrom(s.Node, port)})
		}
		source := map[string]netip.Addr{"bridge": gateway, "ptp": s.Node}[plugin]
		pods.connections = append(pods.connections, realConnection{node.NodeToPod, "", source, second})
	}
	for _, real := range pods.connections {
		require.NoError(t, real.try(t, 15*time.Second), "without any rule")
	}
	return pods
}

// discoveryIsFree reports whether every chain that could see neighbour discovery accepts it before all else.
func (realPods) discoveryIsFree(t *testing.T) bool {
	for _, chain := range strings.Split(sh(t, "nft list ruleset ip6; nft list ruleset inet"), "\tchain ") {
		if strings.Contains(chain, " hook ") && !regexp.MustCompile(`policy \w+;\n(.*(?i:established|conntrack).*\n)?.*(ipv6-icmp|icmpv6).* accept`).MatchString(chain) &&
			!strings.Contains(chain, "policy accept;\n\t}") {
			return false
		}
	}
	return true
}

func (c realConnection) try(t *testing.T, patience time.Duration) (err error) {
	// Nothing that an earlier ruleset let through may help.
	sh(t, "ip -6 neigh flush all; ip -6 -n one neigh flush all; ip -6 -n two neigh flush all")
	var conn net.Conn
	inNamespace(t, c.client, func() {
		dialer := net.Dialer{Timeout: patience, LocalAddr: &net.TCPAddr{IP: c.from.AsSlice()}}
		conn, err = dialer.Dial("tcp", c.to.String())
	})
	if err != nil {
		return err
	}
	defer func() { _, _ = conn.(*net.TCPConn).SetLinger(0), conn.Close() }()
	require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
	_, err = conn.Read(make([]byte, 1))
	return err
}

func serve(t *testing.T, address netip.AddrPort) {
	listener, err := net.Listen("tcp", address.String())
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				_, _ = conn.Write([]byte("x"))
				_ = conn.SetDeadline(time.Now().Add(time.Second))
				_, _ = conn.Read(make([]byte, 1))
				_, _ = conn.(*net.TCPConn).SetLinger(0), conn.Close()
			}()
		}
	}()
}

func inNamespace(t *testing.T, name string, work func()) {
	if name != "" {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		for i, path := range []string{"/proc/thread-self/ns/net", "/run/netns/" + name} {
			fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
			require.NoError(t, err)
			defer func() { _ = unix.Close(fd) }()
			if enter := func() { require.NoError(t, unix.Setns(fd, unix.CLONE_NEWNET)) }; i == 0 {
				defer enter()
			} else {
				enter()
			}
		}
	}
	work()
}
