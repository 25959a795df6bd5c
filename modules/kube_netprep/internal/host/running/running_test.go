package running

import (
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/host/fixture"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/netfiltertest"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/live"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/molecule/lab"
)

func servicesIn(t *testing.T, mode node.Mode) []live.Service {
	proxies, unread := readProxies("", node.Network{})
	require.Empty(t, unread)
	proxy, _ := lists.Find(proxies, func(p live.Proxy) bool { return p.Mode == mode })
	return proxy.Services
}

func TestIPTablesModeIsReadInEachBackEndAndIPStack(t *testing.T) {
	if !lab.InNode(t, lab.With("tools")) {
		return
	}
	for _, backend := range netfiltertest.Backends {
		for _, f := range netfiltertest.Families {
			at := func(service int, port uint16) netip.AddrPort { return netip.AddrPortFrom(f.Address(service), port) }
			fixture.Sh(t, f.IPTablesMode(backend, 1)+f.Program(backend)+" -A KUBE-SERVICES -d "+f.Address(5).String()+
				" -p udp -m comment --comment 'kube-system/dns:udp has no endpoints' --dport 53 -j REJECT")
			assert.Equal(t, []live.Service{
				{Port: live.Port{Protocol: live.TCP, At: at(0, 80)}, Name: "default/web-0", Endpoints: []netip.AddrPort{at(0, 8080), at(0, 8081)}},
				{Port: live.Port{Protocol: live.UDP, At: at(5, 53)}, Name: "kube-system/dns"},
			}, servicesIn(t, node.IPTables), f.Program(backend))
			fixture.Sh(t, f.Program(backend)+" -F; "+f.Program(backend)+" -t nat -F")
		}
	}
}

func TestNFTablesModeIsReadInEachShape(t *testing.T) {
	if !lab.InNode(t, lab.With("tools")) {
		return
	}
	fixture.Sh(t, netfiltertest.IPv4.NFTablesMode(1)+netfiltertest.Feed("nft -f -", `table ip kube-proxy {
		chain service-A-default/mapped/tcp/ { meta l4proto tcp dnat ip addr . port to numgen random mod 2 map { 0 : 10.244.0.2 . 81, 1 : 10.244.0.3 . 82 }; }
		chain local-B-default/single/tcp/ { meta l4proto tcp dnat to 10.244.0.4:83; }
		chain service-C-default/future/tcp/ { meta mark set 1; }
		chain external-D-default/single/tcp/ { goto local-B-default/single/tcp/; }
		map service-ips { type ipv4_addr . inet_proto . inet_service : verdict; elements = {
			10.96.0.2 . tcp . 80 : goto service-A-default/mapped/tcp/, 10.96.0.3 . tcp . 80 : goto local-B-default/single/tcp/,
			10.96.0.4 . tcp . 80 : goto service-C-default/future/tcp/, 203.0.113.1 . tcp . 80 : goto external-D-default/single/tcp/ }; }
		map no-endpoint-services { type ipv4_addr . inet_proto . inet_service : verdict; elements = { 10.96.0.5 . tcp . 80 comment "default/none:http" : drop }; }
	}
`))
	service := func(address, name string, endpoints ...string) live.Service {
		s := live.Service{Port: live.Port{Protocol: live.TCP, At: netip.MustParseAddrPort(address + ":80")}, Name: "default/" + name}
		for _, endpoint := range endpoints {
			s.Endpoints = append(s.Endpoints, netip.MustParseAddrPort(endpoint))
		}
		s.Local, s.Unknown = name == "single" || name == "none", name == "future"
		return s
	}
	assert.Equal(t, []live.Service{
		service("10.96.0.1", "web-0", "10.96.0.1:8080"), service("10.96.0.2", "mapped", "10.244.0.2:81", "10.244.0.3:82"),
		service("10.96.0.3", "single", "10.244.0.4:83"), service("10.96.0.4", "future"), service("10.96.0.5", "none"),
	}, servicesIn(t, node.NFTables))
}

func put(t *testing.T, path, content string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o755))
}

// The programs are copies of the shell, which only have the names and the arguments of the real ones.
func TestANodeOfK3sIsKnownByItsOwnPaths(t *testing.T) {
	if !lab.InNode(t, lab.With("tools")) {
		return
	}
	const agent = "/var/lib/rancher/k3s/agent"
	require.False(t, Observe("n").IsNode())
	put(t, agent+"/kubelet.kubeconfig", "")
	put(t, agent+"/etc/kubelet.conf.d/00-k3s-defaults.conf", "clusterDNS:\n- 10.43.0.10\nclusterDomain: example.test\n")
	put(t, agent+"/etc/containerd/config.toml", "version = 3\nimports = ['config.d/*.toml']\n")
	put(t, agent+"/etc/containerd/config.d/cni.toml", "[plugins.'io.containerd.cri.v1.runtime'.cni]\nbin_dirs = ['/var/lib/rancher/k3s/data/cni']\nconf_dir = '"+agent+"/etc/cni/net.d'\n")
	put(t, agent+"/etc/cni/net.d/10-flannel.conflist", `{"name": "cbr0", "plugins": [{"type": "flannel"}]}`)
	put(t, "/run/flannel/subnet.env", "FLANNEL_NETWORK=10.42.0.0/16\nFLANNEL_SUBNET=10.42.1.1/24\n")
	for _, program := range []string{"flannel", "bridge"} {
		put(t, "/var/lib/rancher/k3s/data/cni/"+program, "")
	}
	fixture.Sh(t, `cp /usr/bin/dash /run/k3s-agent; cp /usr/bin/dash /run/containerd; echo 'sleep 600; true' >/run/idle
		/run/k3s-agent /run/idle >/dev/null 2>&1 &
		/run/containerd /run/idle -c `+agent+`/etc/containerd/config.toml >/dev/null 2>&1 &
		`+lab.Until(`[ "$(cat /proc/[0-9]*/comm | grep -c -e k3s-agent -e containerd)" = 2 ]`))

	v := Observe("n")
	assert.Equal(t, []string{"k3s-agent", "flannel", "10.43.0.10", "example.test"}, []string{v.Agent.Unit, v.Plugin.Name, v.DNS.Server.String(), v.DNS.Domain})
	assert.Equal(t, []netip.Prefix{netip.MustParsePrefix("10.42.1.0/24")}, v.Subnets)
	assert.Equal(t, []string{"host-local"}, v.CNI.Missing)
}
