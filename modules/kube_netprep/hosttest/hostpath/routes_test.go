package hostpath_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/molecule/lab"
)

func TestNoRouteForTheServiceNetwork(t *testing.T) {
	for name, c := range map[string]struct{ fault, named, service string }{
		"no default route":      {"ip route del default", "no route covers the Service network 10.96.0.0/12", "10.96.0.1"},
		"no IPv6 default route": {"ip -6 route del default", "no route covers the Service network fd00:96::/112", "fd00:96::1"},
		"a route that refuses":  {"ip route add unreachable 10.0.0.0/8", "the route 10.0.0.0/8 (unreachable)", "10.96.0.1"},
		"a rule that refuses":   {"ip rule add priority 100 to 10.96.0.0/12 prohibit", "routing rule 100 (prohibit)", "10.96.0.1"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t)
			args := flannel.With(lab.Args{"ipv6_stack": true})
			h.Sh(c.fault)
			finding := h.alwaysBlocked(args, "service_route_missing")
			assert.Contains(t, finding.Message, c.named)

			// This is how kube-proxy serves the host's own connections.
			h.Sh(fmt.Sprintf(`iptables -t nat -A OUTPUT -d 10.96.0.1 -j DNAT --to %s; ip6tables -t nat -A OUTPUT -d fd00:96::1 -j DNAT --to %s`, lab.NodeIPv4, lab.NodeIPv6))
			h.listen("", "endpoint", 443)
			h.cannotConnect(fromHost, c.service, 443)
			h.paste(finding)
			h.connects(fromHost, c.service, 443)
			h.ready(args)
		})
	}

	t.Run("without the Service network it does not block", func(t *testing.T) {
		h := newHost(t)
		h.Sh("ip route del default")
		result := h.MustApply(flannel.With(lab.Args{"kube_service_addresses": []string{}}))
		assert.True(t, result.Ready)
		assert.Equal(t, []string{"service_route_missing"}, result.Codes("warning"))
	})
}

const vpn = `ip netns add far; ip link add vpn0 up type veth peer name vpn0 netns far; ip -n far link set vpn0 up
ip address add 198.51.100.7/32 dev vpn0; ip route add default dev vpn0 table 70; ip route add throw 192.0.2.0/24 table 70
`

func TestARoutingRuleCapturesPods(t *testing.T) {
	for name, c := range map[string]struct {
		rule     string
		from, to string
		port     int
	}{
		"all traffic":                 {"ip rule add priority 5000 lookup 70", fromPod, podIPv4, 8080},
		"all but the VPN's own":       {"ip rule add priority 5000 not fwmark 70 lookup 70", fromHost, podIPv4, 8080},
		"what has the node's address": {"ip rule add priority 5000 from " + lab.NodeIPv4 + " lookup 70", fromPod, lab.NodeIPv4, 10250},
		"a part of the pods' network": {"ip route del default table 70; ip route add 10.244.0.0/24 dev vpn0 table 70; ip rule add priority 5000 lookup 70", fromPod, podIPv4, 8080},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t)
			h.Sh(vpn + c.rule + "; iptables -A OUTPUT -o vpn0 -p tcp; iptables -A FORWARD -o vpn0")
			finding := h.alwaysBlocked(calico, "pod_route_captured")
			assert.Regexp(t, "of table 70, which routing rule 5000 selects.*would leave by vpn0", finding.Message)
			assert.NotRegexp(t, "vpn0.* -c [1-9]", h.Sh("iptables -vS"), "the test sends nothing into the VPN")
			h.withPods("ptp", func() { h.cannotConnect(c.from, c.to, c.port) })
			h.paste(finding)
			h.ready(calico)
			h.withPods("ptp", func() { h.connects(c.from, c.to, c.port) })
		})
	}

	t.Run("wg-quick's rules spare them", func(t *testing.T) {
		h := newHost(t)
		h.Sh(vpn + "ip rule add not fwmark 70 lookup 70; ip rule add lookup main suppress_prefixlength 0")
		h.ready(calico)
		h.withPods("ptp", func() { h.connects(fromPod, podIPv4, 8080) })
	})

	t.Run("by a mark, which only packets show", func(t *testing.T) {
		h := newHost(t)
		h.Sh(vpn + "ip rule add fwmark 70 lookup 70; iptables -t mangle -A PREROUTING -d 10.0.0.0/8 -j MARK --set-mark 70")
		assert.Contains(t, h.blocked(h.Apply(calico), "host_path_failed").Message, "from one pod to another")
		h.withPods("ptp", func() { h.cannotConnect(fromPod, podIPv4, 8080) })
	})
}

func TestTheNodesAddressIsOnTheHost(t *testing.T) {
	h := newHost(t)
	args, outside := flannel.With(lab.Args{"node_address": "192.0.2.20"}), host{h.Outside(), t}
	assert.Contains(t, h.alwaysBlocked(args, "node_address_missing").Message, "The host has "+lab.NodeIPv4)
	h.listen("", "server", 443)
	outside.cannotConnect(fromHost, "192.0.2.20", 443)
	h.Sh("ip address del 192.0.2.10/24 dev eth0; ip address add 192.0.2.20/24 dev eth0; ip route replace default via 192.0.2.1")
	h.ready(args)
	outside.Sh("ip neigh flush all")
	outside.connects(fromHost, "192.0.2.20", 443)
}

func TestARPIgnoreSilencesPodsWithASingleAddress(t *testing.T) {
	h := newHost(t)
	// The pod is Calico's. A real host passes its settings on to a new namespace, but a test node is no first namespace.
	withPod := func(use func()) {
		h.Sh(`ip netns add two; ip netns exec two sysctl -w $(sysctl net.ipv4.conf.all.arp_ignore net.ipv4.conf.default.arp_ignore | tr -d ' ')
		ip link add cali1 up address ee:ee:ee:ee:ee:ee type veth peer name eth0 netns two; ip -n two link set eth0 up; ip -n two address add 10.244.0.3/32 dev eth0
		ip -n two route add default via 169.254.1.1 dev eth0 onlink; ip -n two neigh add 169.254.1.1 lladdr ee:ee:ee:ee:ee:ee dev eth0; ip route add 10.244.0.3 dev cali1`)
		stop := h.listen("ip netns exec two", "socat", 8080)
		use()
		stop()
		h.Sh("ip link del cali1; ip netns del two")
	}
	h.WriteFile("/etc/sysctl.d/80-site.conf", "# hardening\nnet.ipv4.conf.default.arp_ignore = 2\n")
	assert.Contains(t, h.blocked(h.Check(calico), "sysctl_conflict").Message, "line 2 of /etc/sysctl.d/80-site.conf", "the next boot counts")
	h.Sh("sysctl -p /etc/sysctl.d/80-site.conf")
	finding := h.alwaysBlocked(calico, "sysctl_conflict")
	withPod(func() { h.cannotConnect(fromHost, podIPv4, 8080) })

	h.ready(flannel)
	h.withPods("bridge", func() {
		h.Sh("ip netns exec two sysctl -w net.ipv4.conf.eth0.arp_ignore=2")
		h.connects(fromHost, podIPv4, 8080)
	})

	h.Sh("sed -i s/2/1/ /etc/sysctl.d/80-site.conf")
	assert.Contains(t, h.blocked(h.Check(calico), "sysctl_conflict").Message, "net.ipv4.conf.default.arp_ignore is 2")
	h.paste(finding)
	h.ready(calico)
	withPod(func() { h.connects(fromHost, podIPv4, 8080) })
}
