// Package hostpath_test runs the module on hosts where pods cannot talk, and on their healthy twins. Real connections
// show which is which.
package hostpath_test

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// The addresses that the CNI plugins give the second pod.
const podIPv4, podIPv6 = "10.244.0.3", "fd00:244::3"

var flannel = lab.Args{
	"kube_proxy_mode": "iptables", "kube_network_plugin": "flannel", "node_roles": []string{"control_plane", "worker"},
	"kube_pods_subnet": []string{"10.244.0.0/16", "fd00:244::/56"}, "kube_service_addresses": []string{"10.96.0.0/12", "fd00:96::/112"},
}

var calico = flannel.With(lab.Args{"kube_network_plugin": "calico", "tunnel_interface": "node_address"})

// host is a node with the real CNI plugins.
type host struct {
	*lab.Host
	t *testing.T
}

func newHost(t *testing.T) host {
	t.Helper()
	return hostWith(t, "containernetworking-plugins", "tools")
}

func hostWith(t *testing.T, layers ...string) host {
	t.Helper()
	t.Parallel()
	h := host{lab.Node(t, lab.With(layers...)), t}
	h.Sh("sysctl -w net.ipv6.conf.default.accept_dad=0")
	return h
}

// cni is the command that runs a CNI plugin for a pod.
func cni(plugin, pod, settings string) string {
	return fmt.Sprintf(`echo '{"cniVersion": "0.4.0", "name": "pods", "type": "%s", '%s'}' |
		CNI_COMMAND=ADD CNI_CONTAINERID=%s CNI_NETNS=/run/netns/%[3]s CNI_IFNAME=eth0 CNI_PATH=/usr/lib/cni /usr/lib/cni/%[1]s`, plugin, settings, pod)
}

// withPods attaches the pods one and two with the plugin bridge or ptp, for as long as use runs. The second listens on
// port 8080, and the host on kubelet's port.
func (h host) withPods(plugin string, use func()) {
	h.t.Helper()
	for _, pod := range []string{"one", "two"} {
		h.Sh(fmt.Sprintf("ip netns add %s; ip netns exec %[1]s sysctl -w net.ipv6.conf.default.accept_dad=0\n%s >/tmp/%[1]s.json", pod, cni(plugin, pod,
			lab.Quote(`"bridge": "cni0", "isGateway": true, "ipam": {"type": "host-local", "routes": [{"dst": "0.0.0.0/0"}, {"dst": "::/0"}],
			"ranges": [[{"subnet": "10.244.0.0/24"}], [{"subnet": "fd00:244::/64"}]]}`))))
	}
	stopPod, stopHost := h.listen("ip netns exec two", "socat", 8080), h.listen("", "socat", 10250)
	use()
	stopPod()
	stopHost()
	h.Sh(`for pod in one two; do ip -n $pod link del eth0; ip netns del $pod; done; rm -r /var/lib/cni; [ ! -e /sys/class/net/cni0 ] || ip link del cni0`)
}

// listen starts a server under a name. in is the command that enters its namespace, if it is not the host's.
func (h host) listen(in, name string, port int) (stop func()) {
	h.t.Helper()
	return h.serve(in, name, fmt.Sprintf("TCP6-LISTEN:%d,fork,reuseaddr,ipv6only=0 %s", port, answer), port)
}

// answer hands the socket to echo itself. As a relay, socat can lose the output of a child that ends at once.
const answer = "'EXEC:echo served,nofork'"

// serve runs socat under a name, and waits until it holds the port.
func (h host) serve(in, name, arguments string, port int) (stop func()) {
	h.t.Helper()
	listening := fmt.Sprintf(`%s ss -Hltun 'sport = :%d' | grep -q .`, in, port)
	pid := h.Sh(fmt.Sprintf("ln -sf /usr/bin/socat /tmp/%s; %s /tmp/%[1]s %[3]s </dev/null >/dev/null 2>&1 & echo $!\n%s",
		name, in, arguments, lab.Until(listening)))
	return func() { h.Sh("kill " + pid + "; " + lab.Until("! "+listening)) }
}

// The callers of a connection, as the command that enters their namespace.
const fromHost, fromPod = "", "ip netns exec one"

func call(h *lab.Host, from, address string, port int, patience float64, options ...string) bool {
	out, _ := h.Try(fmt.Sprintf("%s socat -u -T%g TCP:%s,connect-timeout=%[2]g%[4]s -", from, patience, net.JoinHostPort(address, fmt.Sprint(port)), strings.Join(options, "")))
	return out == "served"
}

func (h host) connects(from, address string, port int, options ...string) {
	h.t.Helper()
	assert.True(h.t, call(h.Host, from, address, port, lab.Patience.Seconds(), options...), "%s cannot connect to %s port %d", from, address, port)
}

func (h host) cannotConnect(from, address string, port int, options ...string) {
	h.t.Helper()
	assert.False(h.t, call(h.Host, from, address, port, 0.5, options...), "%s can connect to %s port %d", from, address, port)
}

// ready asserts that a real run, and check mode after it, find no fault.
func (h host) ready(args lab.Args) {
	h.t.Helper()
	for _, result := range []lab.Result{h.MustApply(args), h.Check(args)} {
		assert.True(h.t, result.Ready, result.Msg)
		assert.Empty(h.t, result.Findings)
	}
}

// blocked asserts that one warning keeps the host from being ready, and returns it.
func (h host) blocked(result lab.Result, code string) lab.Finding {
	h.t.Helper()
	require.False(h.t, result.Failed, result.Msg)
	require.Equal(h.t, []string{code}, result.Codes("warning"), "%+v", result.Findings)
	assert.False(h.t, result.Ready)
	found := result.Finding(code)
	h.t.Logf("%s: %s", found.Code, found.Message)
	return found
}

// alwaysBlocked is blocked for a fault that check mode sees on a host that was never prepared, as a real run does.
func (h host) alwaysBlocked(args lab.Args, code string) lab.Finding {
	h.t.Helper()
	foreseen := h.blocked(h.Check(args), code)
	found := h.blocked(h.Apply(args), code)
	assert.Equal(h.t, found.Fix, foreseen.Fix)
	return found
}

// paste runs the commands of a fix.
func (h host) paste(finding lab.Finding) {
	h.t.Helper()
	_, commands, found := strings.Cut(finding.Fix, "run: ")
	require.True(h.t, found, finding.Fix)
	h.Sh(commands)
}

// withPeers is flannel in a cluster of two nodes.
var withPeers = flannel.With(lab.Args{"cluster_nodes": []string{lab.NodeIPv4, lab.OutsideIPv4}})

// checksWith lists the checks of the firewall that have an outcome, sorted.
func checksWith(result lab.Result, outcome string) (names []string) {
	for _, check := range result.Checks {
		if check.Outcome == outcome && (strings.HasPrefix(check.Name, "firewall/") || strings.HasPrefix(check.Name, "pods/")) {
			names = append(names, check.Name)
		}
	}
	slices.Sort(names)
	return names
}
