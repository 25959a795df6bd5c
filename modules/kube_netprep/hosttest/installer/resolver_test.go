package installer_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/molecule/lab"
)

const rightAddress, wildcardAddress = "203.0.113.80", "203.0.113.66"

// dnsHost has the machine outside for its name server, and a pod.
type dnsHost struct{ host }

func newDNSHost(t *testing.T) dnsHost {
	t.Helper()
	t.Parallel()
	h := dnsHost{host{lab.Node(t, lab.With("dnsmasq-base")), t}}
	h.Sh(`sed -i 's/^hosts:.*/hosts: files dns/' /etc/nsswitch.conf; echo nameserver 192.0.2.1 >/etc/resolv.conf
		ip netns add pod; ip link add veth0 up type veth peer name eth0 netns pod; ip route add 10.244.0.2 dev veth0
		ip -n pod address add 10.244.0.2 peer 192.0.2.10 dev eth0; ip -n pod link set eth0 up; ip -n pod link set lo up
		ip -n pod route add default via 192.0.2.10; sysctl -w net.ipv4.ip_forward=1`)
	h.Outside().Sh("ip route add 10.244.0.0/16 via 192.0.2.10")
	return h
}

// nameServer knows www.example.org and what the options add. It asks no other server, and logs each query.
func nameServer(h *lab.Host, address string, options ...string) (stop func()) {
	h.Sh(fmt.Sprintf("dnsmasq --no-resolv --no-hosts --user=root --bind-interfaces --listen-address=%s --pid-file=/run/dnsmasq.pid --log-queries "+
		"--log-facility=/run/queries --local=/#/ --host-record=www.example.org,%s %s", address, rightAddress, strings.Join(options, " ")))
	return func() { h.Sh("kill $(cat /run/dnsmasq.pid); " + lab.Until("! ss -Hlun 'sport = :53' | grep -q .")) }
}

// resolve looks www.example.org up as a pod with that resolv.conf does. Without a file it is the host that looks.
func (h dnsHost) resolve(file string) string {
	in := ""
	if file != "" {
		in = "mkdir -p /etc/netns/pod; cp " + file + " /etc/netns/pod/resolv.conf; RES_OPTIONS=ndots:5 ip netns exec pod"
	}
	out, _ := h.Try(in + " getent ahostsv4 www.example.org")
	address, _, _ := strings.Cut(out, " ")
	return address
}

// withoutPackages leaves out the tools, which no resolver needs.
var withoutPackages = flannel.With(lab.Args{"kube_proxy_remove": true, "kube_network_plugin": "cni", "kube_version": "1.34"})

func TestTheOnlyNameServerIsOnLoopback(t *testing.T) {
	h, args := newDNSHost(t), withoutPackages
	nameServer(h.Outside(), "192.0.2.1")
	assert.Equal(t, rightAddress, h.resolve("/etc/resolv.conf"))
	h.healthy(args)

	nameServer(h.Host, "127.0.0.53")
	h.WriteFile("/etc/resolv.conf", "nameserver 127.0.0.53\n")
	assert.Equal(t, rightAddress, h.resolve(""))
	assert.Empty(t, h.resolve("/etc/resolv.conf"))
	assert.Contains(t, h.warned(h.Check(args), "resolver_unusable", "resolver/servers").Fix, "add --resolv-conf")
	assert.Empty(t, h.Check(k3s).Codes("warning"), "k3s substitutes a file of its own")

	h.WriteFile("/etc/kubelet-resolv.conf", "nameserver 192.0.2.1\n")
	h.WriteFile("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--resolv-conf=/etc/kubelet-resolv.conf\n")
	assert.Equal(t, rightAddress, h.resolve("/etc/kubelet-resolv.conf"))
	h.healthy(args)
}

func TestTheHostResolvesOnlyThroughTheCluster(t *testing.T) {
	h := newDNSHost(t)
	nameServer(h.Outside(), "192.0.2.1")
	h.WriteFile("/etc/resolv.conf", "nameserver 10.96.0.10\noptions timeout:1 attempts:1\n")
	assert.Empty(t, h.resolve(""))
	assert.Contains(t, h.warned(h.Check(withoutPackages), "resolver_unusable", "resolver/servers").Message, "which the cluster itself serves")
	h.WriteFile("/etc/resolv.conf", "nameserver 10.96.0.10\nnameserver 192.0.2.1\noptions timeout:1 attempts:5\n")
	assert.Equal(t, rightAddress, h.resolve(""))
	h.healthy(withoutPackages)
}

func TestSystemdResolvedUnderKubeadm(t *testing.T) {
	t.Parallel()
	h := host{lab.Node(t), t}
	h.WriteFile("/etc/resolv.conf", "nameserver 127.0.0.53\noptions edns0 trust-ad\nsearch .\n")
	h.WriteFile("/run/systemd/resolve/resolv.conf", "nameserver 192.0.2.1\nsearch .\n")
	stop := serve(h.Host, "systemd-resolved", 5355)
	assert.Contains(t, h.healthy(withoutPackages).Check("resolver/servers").Reason, "/run/systemd/resolve/resolv.conf")
	// Its files outlive it, and kubeadm asks whether it runs.
	stop()
	h.warned(h.Check(withoutPackages), "resolver_unusable", "resolver/servers")
}

func TestASearchDomainAnswersEveryName(t *testing.T) {
	h, args := newDNSHost(t), withoutPackages
	queries := func() int { return strings.Count(h.Outside().ReadFile("/run/queries"), "query[A] kube-netprep-") }
	h.WriteFile("/etc/resolv.conf", "nameserver 192.0.2.1\nsearch office.example home.example\n")
	stop := nameServer(h.Outside(), "192.0.2.1", "--address=/home.example/"+wildcardAddress)
	assert.Equal(t, rightAddress, h.resolve(""))
	assert.Equal(t, wildcardAddress, h.resolve("/etc/resolv.conf"))

	// Pods have an nsswitch.conf of their own, so the host's must not hide the wildcard.
	h.Sh("sed -i 's/^hosts:.*/hosts: files/' /etc/nsswitch.conf")
	for _, result := range []lab.Result{h.Check(args), h.MustApply(args.With(lab.Args{"verify": "never"}))} {
		assert.Equal(t, "untested", result.Outcome("resolver/search-domains"))
	}
	assert.Zero(t, queries())
	for _, result := range []lab.Result{h.MustApply(args), h.Check(args)} {
		assert.Contains(t, h.warned(result, "resolver_unusable", "resolver/search-domains").Message, "home.example in /etc/resolv.conf has the address "+wildcardAddress)
	}

	stop()
	assert.Equal(t, "untested", h.MustApply(args).Outcome("resolver/search-domains"), "silence is no pass")
	nameServer(h.Outside(), "192.0.2.1")
	h.Sh("sed -i 's/^hosts:.*/hosts: dns/' /etc/nsswitch.conf")
	assert.Equal(t, rightAddress, h.resolve("/etc/resolv.conf"))
	assert.Equal(t, "passed", h.MustApply(args.With(lab.Args{"verify": "always"})).Outcome("resolver/search-domains"))
	asked := queries()
	assert.NotZero(t, asked)
	assert.Equal(t, "passed", h.healthy(args).Outcome("resolver/search-domains"))
	assert.Equal(t, asked, queries(), "a converged run sends no query")
}
