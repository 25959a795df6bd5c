package firewall_test

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

var (
	withFirewalls = lab.With("firewalld", "tools", "ufw")

	// plain is a cluster whose plugin opens nothing by itself, so that the pods of a test fare as real ones would.
	plain = lab.Args{
		"kube_network_plugin": "calico", "network_dataplane": "nftables", "kube_proxy_mode": "nftables",
		"ipv6_stack": true, "kube_pods_subnet": "10.244.0.0/16,fd00:244::/56",
	}
	known   = plain.With(lab.Args{"cluster_nodes": []string{"192.0.2.11", "192.0.2.12", "2001:db8::11", "2001:db8::12"}})
	managed = known.With(lab.Args{"manage_firewall": true})
	reset   = lab.Args{"state": "absent"}

	everyone = []string{"0.0.0.0/0", "::/0"}
)

const startBus = "mkdir -p /run/dbus; [ -S /run/dbus/system_bus_socket ] || dbus-daemon --system >/dev/null 2>&1\n"

// product is one of the two firewalls.
type product struct {
	name string
	// enable switches it on for the next boot, start starts it as a boot would, and reload reads its files again.
	enable, start, reload string
	// listing prints all that it knows and all that it has loaded, and open opens a TCP port for good.
	listing, open string
}

var (
	firewalld = product{
		name:   "firewalld",
		enable: "systemctl enable firewalld 2>/dev/null",
		start: startBus + `setsid firewalld --nofork >/dev/null 2>&1 </dev/null &
for i in $(seq 600); do firewall-cmd -q --state 2>/dev/null && exit; sleep 0.3; done; exit 1`,
		reload:  "firewall-cmd --reload",
		listing: "firewall-cmd --list-all-zones; firewall-cmd --list-all-policies; firewall-cmd --get-ipsets; find /etc/firewalld -type f | sort | xargs md5sum",
		open:    "firewall-cmd --permanent --add-port=%[1]d/tcp; firewall-cmd --add-port=%[1]d/tcp",
	}
	ufw = product{
		name:    "ufw",
		enable:  "systemctl disable firewalld 2>/dev/null; ufw allow 22/tcp; sed -i s/^ENABLED=no/ENABLED=yes/ /etc/ufw/ufw.conf",
		start:   "/usr/lib/ufw/ufw-init start",
		reload:  "ufw reload",
		listing: "ufw status numbered; iptables -S; ip6tables -S; find /etc/ufw -type f | sort | xargs md5sum; stat -c %a /etc/ufw/*.rules",
		open:    "ufw allow %d/tcp",
	}
)

func (p product) switchOn(h *lab.Host) {
	h.Sh(p.enable)
	h.Sh(p.start)
}

func forBoth(t *testing.T, test func(*testing.T, product)) {
	for _, p := range []product{firewalld, ufw} {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			test(t, p)
		})
	}
}

// site is a node with a firewall and two pods, another node, and an outsider.
type site struct {
	*lab.Host
	t              *testing.T
	hub            *lab.Switch
	peer, outsider *lab.Host
	// hasPods says that the pods stay, which makes the node one in use.
	hasPods bool
}

// The services that the node of a site offers. ip4 stands for IP in IP.
var (
	forNodes   = []string{"tcp/10250", "tcp/2379", "udp/4789"}
	forClients = []string{"tcp/6443", "tcp/30080"}
	services   = slices.Concat(forNodes, forClients, []string{"tcp/22", "tcp/9999"})
)

func newSite(t *testing.T, options ...lab.Option) *site {
	t.Helper()
	if len(options) == 0 {
		options = []lab.Option{withFirewalls}
	}
	s := &site{t: t, hub: lab.NewSwitch(t)}
	s.Host, s.peer, s.outsider = s.hub.Node("node", options...), s.hub.Node("peer"), s.hub.Outsider()
	s.Sh("sysctl -qw net.ipv6.conf.default.accept_dad=0 net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1")
	return s
}

// makePods attaches two pods as Calico would.
func (s *site) makePods() {
	s.hasPods = true
	s.Sh(`sysctl -qw net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1
for n in 1 2; do
	ip netns add pod$n; ip netns exec pod$n sysctl -qw net.ipv6.conf.default.accept_dad=0
	ip link add cali$n up type veth peer name eth0 netns pod$n; ip -n pod$n link set eth0 up
	ip address add 10.244.20$n.1/24 dev cali$n; ip -n pod$n address add 10.244.20$n.2/24 dev eth0; ip -n pod$n route add default via 10.244.20$n.1
	ip address add fd00:244:0:a$n::1/64 dev cali$n; ip -n pod$n address add fd00:244:0:a$n::2/64 dev eth0
	ip -n pod$n route add default via fd00:244:0:a$n::1
done`)
}

func (s *site) removePods() {
	s.hasPods = false
	s.Sh("for n in 1 2; do ip link del cali$n; ip netns del pod$n; done")
}

// listening runs a test while the node and its second pod answer on the ports. Between such tests the ports are free
// and the pods are gone, as on a node that waits for Kubernetes.
func (s *site) listening(offered []string, test func()) {
	if !s.hasPods {
		s.makePods()
		defer s.removePods()
	}
	script := "ip netns exec pod2 " + listener("tcp/8080")
	for _, service := range offered {
		script += listener(service)
	}
	s.Sh(script + fmt.Sprintf(`for i in $(seq 600); do [ $({ ss -Hltuwp; ss -N pod2 -Hltp; } | grep -c socat) -ge %d ] && exit; sleep 0.05; done; exit 1`, len(offered)+1))
	defer s.Sh(`kill $(cat /run/listeners); rm /run/listeners
for i in $(seq 600); do { ss -Hltuwp; ss -N pod2 -Hltp; } | grep -q socat || exit 0; sleep 0.05; done`)
	test()
}

func listener(service string) string {
	protocol, port, _ := strings.Cut(service, "/")
	address := map[string]string{
		"tcp": "TCP6-LISTEN:" + port + ",ipv6only=0,reuseaddr,fork", "udp": "UDP6-RECVFROM:" + port + ",ipv6only=0,fork", "ip4": "IP4-RECVFROM:4,fork",
	}[protocol]
	return "socat -T2 " + address + " PIPE >/dev/null 2>&1 </dev/null & echo $! >>/run/listeners\n"
}

// reached returns those of the services that answer at an address. The namespace is a pod's, or empty.
func reached(from *lab.Host, namespace, address string, tried []string, patience time.Duration) []string {
	prefix := ""
	if namespace != "" {
		prefix = "ip netns exec " + namespace + " "
	}
	var script string
	for _, service := range tried {
		protocol, port, _ := strings.Cut(service, "/")
		target := net.JoinHostPort(address, port)
		probe := map[string]string{
			"tcp": fmt.Sprintf("echo hello | %ssocat -t30 - TCP:%s,connect-timeout=%g,readbytes=6 | grep -q hello", prefix, target, patience.Seconds()),
			"udp": fmt.Sprintf("echo hello | %ssocat -t%g - UDP:%s,readbytes=6 | grep -q hello", prefix, patience.Seconds(), target),
			"ip4": fmt.Sprintf("echo hello | %ssocat -t%g - IP4-SENDTO:%s:4 | grep -q hello", prefix, patience.Seconds(), address),
		}[protocol]
		script += "{ " + probe + " && echo " + service + "; } 2>/dev/null &\n"
	}
	return strings.Fields(from.Sh(script + "wait"))
}

// expect requires that exactly the wanted ones of the tried services answer, at each address. A slow answer gets a second chance.
func (s *site) expect(from *lab.Host, namespace string, addresses, tried, wanted []string) {
	s.t.Helper()
	for _, address := range addresses {
		got := reached(from, namespace, address, tried, 700*time.Millisecond)
		if late := slices.DeleteFunc(slices.Clone(wanted), func(w string) bool { return slices.Contains(got, w) }); len(late) > 0 {
			got = append(got, reached(from, namespace, address, late, 10*time.Second)...)
		}
		assert.ElementsMatch(s.t, wanted, got, "from %s %s to %s", from.Name, namespace, address)
	}
}

func (s *site) addresses() []string { return []string{s.IPv4(), s.IPv6()} }

// expectPods checks that a pod reaches the other pod and the node's API server, or neither.
func (s *site) expectPods(talk bool) {
	s.t.Helper()
	wanted := func(service string) []string {
		if talk {
			return []string{service}
		}
		return nil
	}
	s.expect(s.Host, "pod1", []string{"10.244.202.2", "fd00:244:0:a2::2"}, []string{"tcp/8080"}, wanted("tcp/8080"))
	s.expect(s.Host, "pod1", s.addresses(), []string{"tcp/6443"}, wanted("tcp/6443"))
}

// expectOpen checks who reaches what, apart from SSH, which everyone always must.
func (s *site) expectOpen(toPeer, toOutsider []string, podsTalk bool) {
	s.t.Helper()
	s.listening(services, func() {
		s.expect(s.peer, "", s.addresses(), services, append([]string{"tcp/22"}, toPeer...))
		s.expect(s.outsider, "", s.addresses(), services, append([]string{"tcp/22"}, toOutsider...))
		s.expectPods(podsTalk)
	})
}

// commandsOf returns the commands that end a fix.
func commandsOf(fix string) string {
	if _, commands, found := strings.Cut(fix, "run: "); found {
		return commands
	}
	return fix
}

func paste(h *lab.Host, fix string) { h.Sh(commandsOf(fix)) }

// requireReady requires a result without a warning or a doubt.
func requireReady(t *testing.T, result lab.Result) {
	t.Helper()
	require.False(t, result.Failed, result.Msg)
	require.Empty(t, result.Warnings)
	require.Zero(t, result.Finding("not_checked"))
}

// firewallActions lists what a run does to the firewall.
func firewallActions(result lab.Result) []string {
	var lines []string
	for _, action := range result.Actions {
		switch {
		case action.Kind == "reload":
			lines = append(lines, "reload "+action.Name)
		case action.Kind == "firewall_rule" && action.After == nil:
			lines = append(lines, "- "+action.Name)
		case action.Kind == "firewall_rule":
			lines = append(lines, "+ "+action.Name)
		}
	}
	return lines
}

// inUse makes a node one on which Kubernetes runs.
func inUse(h *lab.Host) { runAs(h, "kubelet") }

func runAs(h *lab.Host, name string) {
	h.Sh("cp $(command -v sleep) /tmp/" + name + "; /tmp/" + name + " 3600 >/dev/null 2>&1 </dev/null &\n" + lab.Until("grep -qsx "+name+" /proc/[0-9]*/comm"))
}

func stop(h *lab.Host, name string) {
	h.Sh("kill $(grep -lsx " + name + " /proc/[0-9]*/comm | cut -d/ -f3)\n" + lab.Until("! ps -o stat= -C "+name+" | grep -qv Z"))
}

// bootedBySystemd makes a node look as a real host does, on which an enabled unit starts at the next boot.
func bootedBySystemd(h *lab.Host) { h.Sh("mkdir -p /run/systemd/system") }
