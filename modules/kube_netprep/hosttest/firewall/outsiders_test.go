package firewall_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

var (
	apiServer  = []string{"tcp/6443"}
	fewClients = lab.Args{"cluster_clients": "203.0.113.0/24"}
)

func TestClientsAreRememberedAndTakeEffectAtOnce(t *testing.T) {
	forBoth(t, func(t *testing.T, p product) { clientsAreRemembered(t, p, newSite(t)) })
}

func clientsAreRemembered(t *testing.T, p product, s *site) {
	p.switchOn(s.Host)
	args := managed.With(lab.Args{"ignore_findings": "ruleset_flushed"})
	expect := func(result lab.Result, toOutsider ...string) {
		t.Helper()
		requireReady(t, result)
		s.listening(apiServer, func() {
			s.expect(s.outsider, "", s.addresses(), apiServer, toOutsider)
			s.expect(s.peer, "", s.addresses(), apiServer, apiServer)
		})
	}
	s.MustApply(args.With(fewClients))
	expect(s.MustApply(args))

	inUse(s.Host)
	expect(s.MustApply(args.With(lab.Args{"cluster_clients": everyone})), apiServer...)
	expect(s.MustApply(args.With(lab.Args{"cluster_clients": []string{}})))
	assert.False(t, s.MustApply(args).Changed)
	s.Sh("rm /var/lib/kube_netprep/options.json")
	expect(s.MustApply(args))
	s.MustApply(args.With(lab.Args{"cluster_clients": everyone}))
	expect(s.MustApply(args.With(fewClients).With(lab.Args{"manage_firewall": false})))
	expect(s.MustApply(args.With(lab.Args{"cluster_clients": []string{lab.OutsiderIPv4, lab.OutsiderIPv6}, "manage_firewall": false})), apiServer...)
	s.MustApply(args.With(fewClients))

	s.Sh(fmt.Sprintf(p.open, 6443))
	assert.Contains(t, s.MustApply(args).Finding("clients_not_enforced").Message, "admit everyone to 6443/tcp")
}

// redirect stands for kube-proxy, with a NodePort, a hostPort and a ClusterIP of the second pod. The outsider routes through the node.
func (s *site) redirect() {
	s.Sh(`nft -f - <<-END
table ip proxy { chain prerouting { type nat hook prerouting priority dstnat
	fib daddr type local tcp dport { 30080, 8000 } dnat to 10.244.202.2:8080
	ip daddr 10.96.0.10 tcp dport 80 dnat to 10.244.202.2:8080
}; }
END`)
	s.hub.Sh("ip route add 10.0.0.0/8 via " + s.IPv4())
}

func TestOutsidersReachNoServiceAndNoPod(t *testing.T) {
	forBoth(t, func(t *testing.T, p product) {
		s := newSite(t)
		p.switchOn(s.Host)
		s.redirect()
		// flannel and Calico append such a rule, which beats ufw's default policy.
		s.Sh("iptables -A FORWARD -d 10.244.0.0/16 -j ACCEPT")
		published := []string{"tcp/30080", "tcp/8000"}
		expect := func(isClient bool) {
			t.Helper()
			s.listening(nil, func() {
				s.expect(s.peer, "", []string{s.IPv4()}, published, published)
				s.expect(s.Host, "pod1", []string{"10.96.0.10"}, []string{"tcp/80"}, []string{"tcp/80"})
				if isClient {
					s.expect(s.outsider, "", []string{s.IPv4()}, published, published)
					s.expect(s.outsider, "", []string{"10.96.0.10"}, []string{"tcp/80"}, []string{"tcp/80"})
				} else {
					s.expect(s.outsider, "", []string{s.IPv4()}, published, published[1:])
					s.expect(s.outsider, "", []string{"10.96.0.10"}, []string{"tcp/80"}, nil)
				}
			})
		}
		s.MustApply(managed)
		expect(true)
		s.listening(nil, func() { s.expect(s.outsider, "", []string{"10.244.202.2"}, []string{"tcp/8080"}, nil) })
		inUse(s.Host)
		s.MustApply(managed.With(fewClients).With(lab.Args{"kube_service_addresses": "10.200.0.0/16", "remove_stale": true}))
		expect(false)
		stop(s.Host, "kubelet")

		s.MustApply(reset)
		paste(s.Host, s.MustApply(known.With(fewClients)).Finding("firewall_blocks").Fix)
		requireReady(t, s.MustApply(known))
		expect(false)
		s.Sh("nft delete table inet kubernetes_clients")
		paste(s.Host, s.MustApply(known).Finding("clients_not_enforced").Fix)
		requireReady(t, s.MustApply(known))
	})
}

// In ipvs mode a ClusterIP is an address of the host.
func TestAPortThatTheSiteOpensIsNoWayToAClusterIP(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ufw.switchOn(s.Host)
	s.Sh("ufw allow 443/tcp; ip link add kube-ipvs0 up type bridge; ip address add 10.96.0.1/32 dev kube-ipvs0")
	s.hub.Sh("ip route add 10.96.0.0/12 via " + s.IPv4())
	s.MustApply(managed.With(fewClients))
	https := []string{"tcp/443"}
	s.listening(https, func() {
		s.expect(s.outsider, "", []string{s.IPv4()}, https, https)
		s.expect(s.outsider, "", []string{"10.96.0.1"}, https, nil)
		s.expect(s.Host, "pod1", []string{"10.96.0.1"}, https, https)
	})
}

func TestAnAddressInThePodSubnetMakesNoPod(t *testing.T) {
	forBoth(t, func(t *testing.T, p product) { officeIsNoPod(t, p, newSite(t)) })
}

func officeIsNoPod(t *testing.T, p product, s *site) {
	p.switchOn(s.Host)
	s.outsider.Sh("ip address add 10.244.77.20/32 dev eth0; ip route replace $(ip route show default) src 10.244.77.20")
	s.hub.Sh("ip route add 10.244.77.20 via " + s.outsider.IPv4())
	s.MustApply(managed)
	tried := []string{"tcp/22", "tcp/9999", "tcp/10250"}
	s.listening(tried, func() {
		s.expect(s.outsider, "", []string{s.IPv4()}, tried, tried[:1])
		s.expect(s.Host, "pod1", s.addresses(), tried, tried)
	})

	assert.False(t, s.Check(managed.With(lab.Args{"cluster_clients": "10.0.0.0/8"})).Failed)
	assert.Contains(t, s.Apply(managed.With(lab.Args{"cluster_clients": "10.244.77.0/24"})).Finding("firewall_failed").Message, "the clients' 10.244.77.0/24")
	s.Sh("ip link add eth1 up type veth peer name far1; ip address add 10.244.50.10/24 dev eth1")
	assert.Contains(t, s.Apply(managed).Finding("firewall_failed").Message, "10.244.50.0/24 on eth1")
}

func TestFirewalldsBansHold(t *testing.T) {
	for release, layers := range map[string]lab.Option{"2.3": withFirewalls, "1.3": lab.With("tools", lab.Firewalld13)} {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			bansHold(t, newSite(t, layers))
		})
	}
}

func bansHold(t *testing.T, s *site) {
	s.Sh(`ip netns add wan; ip link add wan0 up type veth peer name eth0 netns wan; ip address add 203.0.113.10/24 dev wan0
ip -n wan link set eth0 up; ip -n wan address add 203.0.113.1/24 dev eth0; firewall-offline-cmd --zone=block --add-interface=wan0`)
	firewalld.switchOn(s.Host)
	args := managed.With(lab.Args{"ignore_findings": "ruleset_flushed", "tunnel_interface": "eth0"})
	expect := func(toOutsider ...string) {
		t.Helper()
		s.listening(apiServer, func() {
			s.expect(s.peer, "", []string{s.IPv4()}, apiServer, apiServer)
			s.expect(s.outsider, "", []string{s.IPv4()}, apiServer, toOutsider)
			s.expect(s.Host, "wan", []string{"203.0.113.10"}, apiServer, nil)
			s.expectPods(true)
		})
	}
	isOldest := s.Sh("firewall-cmd --version") < "1"
	requireReady(t, s.MustApply(args))
	expect(apiServer...)
	s.Sh("firewall-cmd --zone=drop --add-source=" + s.outsider.IPv4())
	expect()

	// A zone that drops by default does not put our rules ahead of the site's own, except in release 0.9.
	s.Sh(`firewall-cmd --permanent --zone=public --set-target=DROP
firewall-cmd --permanent --add-rich-rule='rule family=ipv4 source address=` + s.outsider.IPv4() + ` drop'; firewall-cmd --reload`)
	requireReady(t, s.MustApply(args))
	if !isOldest {
		expect()
	}

	// A site that denies by default has the node's own interface in the zone drop.
	s.Sh("firewall-cmd --permanent --zone=drop --add-interface=eth0; firewall-cmd --reload")
	requireReady(t, s.MustApply(args))
	expect()
	requireReady(t, s.MustApply(args.With(lab.Args{"cluster_clients": s.outsider.IPv4()})))
	expect(apiServer...)

	s.Sh("firewall-cmd --permanent --zone=block --add-source=" + s.peer.IPv4() + "; firewall-cmd --reload")
	require.Contains(t, s.MustApply(args).Codes("warning"), "firewall_blocks", "a node that is banned stays so")
}

func TestAdditionalFlowsAndEtcdClients(t *testing.T) {
	forBoth(t, func(t *testing.T, p product) {
		s := newSite(t)
		p.switchOn(s.Host)
		args := managed.With(lab.Args{"etcd_clients": "192.0.2.11," + s.outsider.IPv4(), "additional_flows": []lab.Args{
			{"protocol": "tcp", "ports": 9100, "from": "nodes"}, {"protocol": "udp", "ports": "9200-9201,9300", "from": "clients"},
		}})
		requireReady(t, s.MustApply(args))
		tried := []string{"tcp/9100", "udp/9201", "udp/9300", "tcp/2379"}
		s.listening(tried[:1], func() { assert.Zero(t, s.Check(args).Finding("port_in_use"), "that port is meant to have a listener") })
		s.listening(tried, func() {
			s.expect(s.peer, "", []string{s.IPv4()}, tried, tried[:3])
			s.expect(s.outsider, "", []string{s.IPv4()}, tried, tried[1:])
		})
		assert.False(t, s.MustApply(args).Changed)
		for exposed, flow := range map[string]string{"4789/udp": "protocol=udp ports=1-65535", "10250/tcp": "protocol=tcp ports=10250"} {
			assert.Contains(t, s.Check(args.With(lab.Args{"additional_flows": flow + " from=clients"})).Msg, "includes "+exposed)
		}
	})
}
