package plan_test

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/format/sysctlconf"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	pt "kube_netprep/modules/kube_netprep/internal/plan/plantest"
	"kube_netprep/modules/kube_netprep/internal/resource/sysctls"
)

func userSysctl(name, value string) args { return args{"additional_sysctl": args{name: value}} }

func TestBridgeNetfilterGoesOnlyToPluginsThatNeedIt(t *testing.T) {
	bridged := func(given args, host ...pt.Trait) bool {
		d := decide(t, given, host...)
		hasKey := false
		for _, s := range d.Sysctls {
			hasKey = hasKey || s.Name == "net.bridge.bridge-nf-call-iptables"
		}
		if hasKey {
			assert.Contains(t, persisted(d), "br_netfilter", given)
		} else {
			assert.NotContains(t, persisted(d), "br_netfilter", given)
		}
		return hasKey
	}
	for plugin, want := range map[string]bool{
		"calico": false, "cilium": false, "kindnet": false, "macvlan": false,
		"canal": true, "flannel": true, "kube-ovn": true, "kube-router": true, "bridge": true, "cni": true, "cloud": true,
	} {
		assert.Equal(t, want, bridged(args{"kube_network_plugin": plugin}), plugin)
		assert.Equal(t, !want, bridged(args{"kube_network_plugin": plugin, "bridge_netfilter": !want}), plugin)
	}
	assert.False(t, bridged(args{"kube_network_plugin": "kube-ovn", "network_tunnels": list{}}))
	assert.False(t, bridged(nil, pt.EnterpriseLinux10))
	assert.True(t, bridged(args{"kube_proxy_mode": "iptables"}, pt.EnterpriseLinux10), "the extra package comes anyway")
}

func TestContradictions(t *testing.T) {
	contradicts := func(given args) bool { return len(sysctls.Contradictions(pt.Options(t, given))) > 0 }
	assert.True(t, contradicts(userSysctl("net.ipv4.ip_forward", "0")))
	assert.True(t, contradicts(userSysctl("net/ipv4/conf/all/forwarding", "0")))
	assert.False(t, contradicts(userSysctl("net.ipv4.ip_forward", "1")))
	assert.False(t, contradicts(userSysctl("net.ipv4.ip_local_reserved_ports", "8080")))
	assert.False(t, contradicts(userSysctl("net.ipv6.conf.all.disable_ipv6", "1")))
	assert.True(t, contradicts(args{"ipv6_stack": true, "additional_sysctl": args{"net.ipv6.conf.all.disable_ipv6": 1}}))
	assert.True(t, contradicts(args{"kube_network_plugin": "flannel", "additional_sysctl": args{"net.bridge.bridge-nf-call-iptables": 0}}))
}

func TestSysctlFindings(t *testing.T) {
	const vsKey, strange = "net.ipv4.vs.conn_reuse_mode", "net.sctp.rto_min"
	readOnly := func(value string) pt.Trait {
		return func(f *node.Facts) { f.Sysctls[sysctlconf.ForwardIPv4] = node.LiveSysctl{Value: value} }
	}
	file := func(path, content string) pt.Trait {
		return func(f *node.Facts) { f.SysctlConfig = sysctlconf.New(map[string]string{path: content}) }
	}
	ipv6Off := func(f *node.Facts) {
		f.Network.IPv6Off = &node.Cause{Subject: "ipv6.disable", Seen: "the kernel command line has ipv6.disable=1", Fix: "remove it"}
		delete(f.Sysctls, sysctlconf.ForwardIPv6)
		delete(f.Sysctls, sysctlconf.ForwardIPv6Default)
	}
	checkFindings(t, []findingCase{
		{"an unknown key", userSysctl(strange, "1"), nil, list{"error sysctl_unknown"}, list{strange}},
		{"that the user's module may bring", args{"additional_sysctl": args{strange: 1}, "additional_modules": "sctp"}, nil, nil, nil},
		{"a key of a planned module", args{"additional_sysctl": args{vsKey: 0}, "kube_proxy_mode": "ipvs"}, nil, nil, nil},
		{"a key of another module", userSysctl(vsKey, "0"), nil, list{"error sysctl_unknown"}, list{"add ip_vs to additional_modules"}},
		{"a key of a missing module", args{"kube_network_plugin": "flannel"}, traits{pt.Modules(pt.NotBuilt, "br_netfilter")}, list{"error module_missing"}, nil},
		{"read-only", nil, traits{readOnly("0")}, list{"error sysctl_readonly"}, list{"sysctl -w net.ipv4.ip_forward=1"}},
		{"read-only and right", nil, traits{readOnly("1")}, nil, nil},
		{"rejected", nil, traits{pt.Failed(node.KindSysctl, sysctlconf.ForwardIPv4, node.Failure{Reason: "invalid argument", Refused: list{"1"}})}, list{"error sysctl_rejected"}, list{"invalid argument"}},
		{"against what this host's plugin needs", userSysctl("net.bridge.bridge-nf-call-iptables", "0"), nil, list{"error sysctl_conflict"}, list{"cni needs 1"}},
		{"an earlier file", nil, traits{file("/etc/sysctl.d/60-cis.conf", "\nnet.ipv4.ip_forward=0\n")}, list{"info sysctl_conflict"}, list{"60-cis.conf:2"}},
		{"a later file", nil, traits{file("/etc/sysctl.d/zzz.conf", "net.ipv4.conf.all.forwarding=0\n")}, list{"error sysctl_conflict"}, list{"zzz.conf:1", "at boot"}},
		{"sysctl.conf", nil, traits{file("/etc/sysctl.conf", "net.ipv4.ip_forward=0\n")}, list{"warning sysctl_conflict"}, list{"sysctl --system"}},
		{"IPv6 is off", nil, traits{ipv6Off}, nil, nil},
		{"and asked for", args{"ipv6_stack": true}, traits{ipv6Off}, list{"error ipv6_disabled"}, list{"ipv6.disable=1"}},
		{"IPv6 is off after a boot", args{"ipv6_stack": true}, traits{file("/etc/sysctl.d/no6.conf", "net.ipv6.conf.all.disable_ipv6=1\n")}, list{"error ipv6_disabled"}, list{"no6.conf:1"}},
	})
}

func TestAUsersKeyPersistsWithItsModule(t *testing.T) {
	const key = "net.ipv4.vs.conn_reuse_mode"
	assert.Contains(t, persisted(decide(t, userSysctl(key, "0"), pt.Modules(pt.Loaded, "ip_vs"), pt.Sysctl(key, "1"))), "ip_vs")
}

func TestSysctlWarningsThatBlock(t *testing.T) {
	uplinkOff := func(f *node.Facts) {
		f.Network.Uplinks, f.Network.Links[0].Addresses = list{"eth0"}, []netip.Prefix{netip.MustParsePrefix("192.0.2.10/24")}
		pt.Sysctl(sysctlconf.ForwardIPv4, "1")(f)
		pt.Sysctl("net.ipv4.conf.eth0.forwarding", "0")(f)
	}
	blocks := func(code node.Code, given args, host pt.Trait) bool {
		f, found := lists.Find(decide(t, given, host).Findings, func(f node.Finding) bool { return f.Code == code })
		assert.True(t, found, code)
		return f.Blocks
	}
	assert.True(t, blocks(finding.LinkNotForwarding, args{"node_address": "192.0.2.10"}, uplinkOff))
	assert.False(t, blocks(finding.LinkNotForwarding, args{"node_address": "198.51.100.10"}, uplinkOff), "a management interface")
	assert.True(t, blocks(finding.EphemeralPortsLow, nil, otherFile(sysctlconf.ReservedPorts+" = 1024-65535")))
	assert.False(t, blocks(finding.EphemeralPortsLow, args{"kube_apiserver_node_port_range": "1024-65535"}, otherFile("")))
}
