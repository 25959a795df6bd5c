package spec

import (
	"encoding/json"
	"maps"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/ansible"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/format/sysctlconf"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// parse reads the members of a JSON object.
func parse(t *testing.T, members string) (node.Options, map[string]any, []node.Problem) {
	t.Helper()
	request, err := ansible.ParseRequest([]byte("{" + members + "}"))
	require.NoError(t, err, members)
	return Parse(request.Args)
}

func good(t *testing.T, members string) node.Options {
	t.Helper()
	opts, _, problems := parse(t, members)
	require.Empty(t, problems, members)
	return opts
}

func prefixes(texts ...string) (list []netip.Prefix) {
	for _, text := range texts {
		list = append(list, netip.MustParsePrefix(text))
	}
	return list
}

func TestDefaults(t *testing.T) {
	opts, moduleArgs, problems := Parse(nil)
	require.Empty(t, problems)
	assert.Equal(t, node.Options{
		State: "present", Live: true, KubeVersion: 34, KubePatch: -1, ProxyMode: node.Auto, Scheduler: "rr",
		NodePorts: node.Ports{{First: 30000, Last: 32767}}, APIServerPort: 6443, IPv4: true, KubeVIPMethod: "local",
		ManagePackages: true, PackageTimeout: 300, Verify: "on_change", Installer: "kubeadm", Given: map[string]bool{}, PluginOptions: opts.PluginOptions,
	}, opts)
	assert.NotContains(t, slices.Collect(maps.Values(opts.PluginOptions)), true)
	assert.Len(t, moduleArgs, len(options()))
	assert.Equal(t, "1.34", moduleArgs["kube_version"])
	assert.Nil(t, moduleArgs["network_tunnels"])
}

func TestSchemaMatchesTheCode(t *testing.T) {
	var fields []string
	for field := range reflect.TypeFor[node.Options]().Fields() {
		if name := field.Tag.Get("mapstructure"); name != "-" {
			fields = append(fields, name)
		}
	}
	for _, option := range options() {
		if option.OfPlugin {
			fields = append(fields, option.Name)
		}
	}
	assert.ElementsMatch(t, fields, options().names())
}

func TestValues(t *testing.T) {
	yes, no := true, false
	for _, c := range []struct {
		members, field string
		want           any
	}{
		{`"kube_version": 1.34`, "KubeVersion", node.KubeVersion(34)},
		{`"kube_version": "1.30"`, "KubeVersion", node.KubeVersion(30)},
		{`"kube_version": "1.28.0"`, "KubeVersion", node.KubeVersion(28)},
		{`"kube_version": " v1.33.3+k3s1"`, "KubeVersion", node.KubeVersion(33)},
		{`"kube_version": "V1.40.0-rc.1"`, "KubeVersion", node.KubeVersion(40)},
		{`"kube_proxy_mode": " NFTables "`, "ProxyMode", node.NFTables},
		{`"kube_proxy_mode": "__omit_place_holder__0a1b"`, "ProxyMode", node.Auto},
		{`"kube_proxy_strict_arp": "no"`, "StrictARP", &no},
		{`"kube_proxy_strict_arp": ""`, "StrictARP", (*bool)(nil)},
		{`"bridge_netfilter": 1.0`, "BridgeNetfilter", &yes},
		{`"kube_version": "v1.33.3+RKE2r1"`, "VersionSuffix", "rke2r1"},
		{`"kube_version": "1.34", "kube_installer": ""`, "Given", map[string]bool{"kube_version": true}},
		{`"node_address": "192.0.2.10, 2001:db8::10"`, "NodeAddresses", []netip.Addr{netip.MustParseAddr("192.0.2.10")}},
		{`"node_roles": "Control_Plane,etcd"`, "Roles", []node.Role{node.ControlPlane, node.Etcd}},
		{`"calico_bpf_enabled": true, "kube_network_plugin": "flannel"`, "Plugin", "flannel"},
		{`"state": "absent", "live": false`, "State", "absent"},
		{`"kube_apiserver_port": "08443"`, "APIServerPort", uint16(8443)},
		{`"package_timeout": "1_000"`, "PackageTimeout", 1000},
		{`"package_timeout": 6e1`, "PackageTimeout", 60},
		{`"package_timeout": true`, "PackageTimeout", 1},
		{`"kube_apiserver_node_port_range": "20000 - 20010"`, "NodePorts", node.Ports{{First: 20000, Last: 20010}}},
		{`"kube_apiserver_node_port_range": "20000+10"`, "NodePorts", node.Ports{{First: 20000, Last: 20010}}},
		{`"kube_apiserver_node_port_range": 31000`, "NodePorts", node.Ports{{First: 31000, Last: 31000}}},

		{`"network_tunnels": null`, "Tunnels", []string(nil)},
		{`"network_tunnels": " "`, "Tunnels", []string(nil)},
		{`"network_tunnels": []`, "Tunnels", []string{}},
		{`"network_tunnels": "[]"`, "Tunnels", []string{}},
		{`"network_tunnels": [null, "", "__omit_place_holder__0a1b"]`, "Tunnels", []string{}},
		{`"network_tunnels": "VXLAN, ipip,,vxlan"`, "Tunnels", []string{"vxlan", "ipip"}},
		{`"network_tunnels": "['geneve', None, \"ipip\"]"`, "Tunnels", []string{"geneve", "ipip"}},
		{`"additional_modules": ["nf-log", ["nf_log", "xt_CT,8021q"]]`, "Modules", []string{"nf_log", "xt_CT", "8021q"}},
		{`"ignore_findings": "IPVS_deprecated"`, "IgnoreFindings", []node.Code{finding.IPVSDeprecated}},
		{`"kubeadm_ignore_preflight_errors": "Swap, DirAvailable--var-lib-etcd"`, "IgnorePreflight", []string{"Swap", "DirAvailable--var-lib-etcd"}},

		{`"kube_proxy_exclude_cidrs": "10.0.0.9, fd00::9, 10.1.2.3/16"`, "ExcludeCIDRs", prefixes("10.0.0.9/32", "fd00::9/128", "10.1.0.0/16")},
		{`"kube_pods_subnet": "10.0.0.0/16,fd00::/56", "kube_service_addresses": "fd00::/112"`, "PodSubnets", prefixes("10.0.0.0/16")},
		{`"kube_service_addresses": "10.0.0.0/16,fd00::/112", "ipv4_stack": false, "ipv6_stack": true`, "ServiceSubnets", prefixes("fd00::/112")},
		{`"kube_vip_address": "::ffff:10.0.0.5"`, "KubeVIPAddress", netip.MustParseAddr("10.0.0.5")},
		{`"kube_vip_address": "API.k8s.example."`, "KubeVIPAddress", netip.Addr{}},
	} {
		assert.Equal(t, c.want, reflect.ValueOf(good(t, c.members)).FieldByName(c.field).Interface(), c.members)
	}
	for word, want := range map[string]bool{"Strict": true, "partial": false} {
		assert.Equal(t, want, good(t, `"cilium_kube_proxy_replacement": "`+word+`"`).PluginOptions["cilium_kube_proxy_replacement"], word)
	}
}

func TestSysctlForms(t *testing.T) {
	want := []node.Setting{{Name: "net.core.somaxconn", Value: "1"}, {Name: "net.ipv4.tcp_rmem", Value: "4 8 16"}}
	for _, form := range []string{
		`[{"name": "net.core.somaxconn", "value": 1}, {"name": "net/ipv4/tcp_rmem", "value": " 4\t8  16\n"}]`,
		`{"net.ipv4.tcp_rmem": "4 8 16", "net.core.somaxconn": true, "vm.dropped": null}`,
		`[{"net.core.somaxconn": 1.0}, {}, "", "net.ipv4.tcp_rmem = 4 8 16", {"net/core/somaxconn": "0x1"}]`,
		`["name=net.core.somaxconn value=True", "name=net.ipv4.tcp_rmem, value=4\\ 8\\ 16"]`,
		`"net.core.somaxconn=yes,net.ipv4.tcp_rmem='4 8 16'"`,
		`"{'net.core.somaxconn': True, 'net.ipv4.tcp_rmem': '4 8 16'}"`,
		`"[{'name': 'net.core.somaxconn', 'value': 1}, {\"net.ipv4.tcp_rmem\": \"4 8 16\"}]"`,
	} {
		assert.Equal(t, want, good(t, `"additional_sysctl": `+form).Sysctls, form)
	}
	for form, setting := range map[string]node.Setting{
		`{"name": "net/ipv4/conf/eth0.100/rp_filter", "value": false}`: {Name: "net.ipv4.conf.eth0/100.rp_filter", Value: "0"},
		`{"kernel.printk_devkmsg": "on"}`:                              {Name: "kernel.printk_devkmsg", Value: "on"},
		`{"kernel.shmmax": 18446744073692774399}`:                      {Name: "kernel.shmmax", Value: "18446744073692774399"},
		`"{'kernel.domainname': 'it\\'s \"None\" \\\\'}"`:              {Name: "kernel.domainname", Value: `it's "None" \`},

		`["net.ipv4.ip_local_reserved_ports=90,80", {"net/ipv4/ip_local_reserved_ports": 81}]`: {Name: sysctlconf.ReservedPorts, Value: "80-81,90"},
	} {
		assert.Equal(t, []node.Setting{setting}, good(t, `"additional_sysctl": `+form).Sysctls, form)
	}
}

func TestEachMistakeIsOneProblem(t *testing.T) {
	tooLong := `"` + strings.Repeat("a,", ansible.MaxItems+1) + `"`
	for members, want := range map[string]string{
		`"kube_proxy_mod": null`:    "Unsupported parameters for (kube_netprep) module: kube_proxy_mod. Supported parameters include: additional_flows, additional_modules, ",
		`"Kube-Proxy-Mode": "ipvs"`: "For Kube-Proxy-Mode, did you mean kube_proxy_mode?",
		`"plugin": "calico"`:        "did you mean kube_network_plugin?",

		`"kube_proxy_mode": "nftable"`:                                             "value of kube_proxy_mode must be one of: auto, iptables, ipvs, nftables, got: nftable (did you mean nftables?)",
		`"kube_proxy_mode": "ivps"`:                                                "(did you mean ipvs?)",
		`"kube_proxy_mode": true`:                                                  "got: True",
		`"kube_proxy_mode": ["ipvs"]`:                                              "is of type list and we were unable to convert to str",
		`"kube_proxy_scheduler": "rr -f"`:                                          "must be one of: rr, wrr, ",
		`"network_tunnels": "vxlan,gre"`:                                           "value of network_tunnels must be one or more of: vxlan, geneve, ipip, wireguard, ipsec. Got no match for: gre",
		`"network_tunnels": {"a": 1}`:                                              "is of type dict and we were unable to convert to list",
		`"network_tunnels": "[vxlan]"`:                                             "unable to evaluate string as list",
		`"cluster_nodes": "192.0.2.10/24"`:                                         "has host bits in 192.0.2.10/24: write 192.0.2.10 for that one address, or 192.0.2.0/24 for the whole network",
		`"cluster_clients": "2001:db8::1/64"`:                                      "write 2001:db8::1 for that one address, or 2001:db8::/64 for the whole network",
		`"etcd_clients": "192.0.2.10/2"`:                                           "or 192.0.0.0/2 for the whole network",
		`"additional_flows": {"protocol": "tcp", "ports": 9100}`:                   "missing required arguments: from",
		`"additional_flows": {"protocol": "tcp", "from": "nodes"}`:                 "has a tcp flow without ports",
		`"additional_flows": {"protocol": "tcp", "ports": 70000, "from": "nodes"}`: "has the ports 70000",
		`"additional_flows": {"protocol": "any", "from": "nodes"}`:                 "has the protocol any",
		`"additional_flows": {"protocol": 112, "ports": 1, "from": "nodes"}`:       "only tcp and udp can have ports",
		`"additional_flows": {"protocol": "udp", "ports": 1, "from": "node"}`:      "(did you mean nodes?)",
		`"additional_flows": "9100/tcp"`:                                           "unable to convert",
		`"ignore_findings": "not_rot"`:                                             "(did you mean not_root?)",

		`"live": "flase"`:               "argument 'live' is of type str and we were unable to convert to bool: The value 'flase' is not a valid boolean",
		`"live": 2`:                     "is of type int",
		`"live": "strict"`:              "not a valid boolean",
		`"package_timeout": 5.5`:        "is of type float and we were unable to convert to int",
		`"package_timeout": "1e999999"`: "cannot be converted to an int",
		`"package_timeout": false`:      "must be from 1 to 86400, got: 0",
		`"kube_apiserver_port": 65536`:  "must be from 1 to 65535, got: 65536",

		`"kube_version": 1.3`:        `quote it, as in "1.30"`,
		`"kube_version": "1.4"`:      `quote it, as in "1.40"`,
		`"kube_version": "1.27.9"`:   "must be 1.28 or later",
		`"kube_version": "v1.3.0"`:   "must be 1.28 or later",
		`"kube_version": "2.0"`:      "must be a Kubernetes version",
		`"kube_version": "1.34.x"`:   "must be a Kubernetes version",
		`"kube_version": "1.34+a b"`: "must be a Kubernetes version",

		`"kube_apiserver_node_port_range": "32767-30000"`: "must be one range",
		`"kube_apiserver_node_port_range": "1,3"`:         "must be one range",
		`"kube_apiserver_node_port_range": "0-9"`:         "must be one range",
		`"kube_apiserver_node_port_range": "65535+1"`:     "must be one range",
		`"kube_pods_subnet": "10.0.0.1"`:                  "must be a CIDR",
		`"kube_pods_subnet": "::ffff:10.0.0.0/104"`:       "must be a CIDR",
		`"kube_proxy_exclude_cidrs": "fe80::1%eth0"`:      "must be a CIDR",
		`"kube_vip_address": "10.0.0.300"`:                "must be an IP address or a DNS name",
		`"kube_vip_address": "10.0.0.3/24"`:               "must be an IP address or a DNS name",

		`"additional_modules": "-r"`:                              "must be a module name",
		`"additional_modules": "dummy numdummies=9"`:              "must be a module name",
		`"additional_modules": "../x"`:                            "must be a module name",
		`"additional_modules": "a\nb"`:                            `got: "a\nb"`,
		`"additional_modules": "` + strings.Repeat("a", 99) + `"`: "got: " + strings.Repeat("a", 80) + "...",
		`"additional_modules": ` + tooLong:                        "more than 1000 items",
		`"kubeadm_ignore_preflight_errors": "Swap --dry-run"`:     "must be the name of a kubeadm check",

		`"additional_sysctl": {"net/../../etc/passwd": 1}`:               "has a bad name",
		`"additional_sysctl": {"net.ipv4.conf.*.rp_filter": 1}`:          "has a bad name",
		`"additional_sysctl": {"a.b": "1\nc.d = 2"}`:                     "value of additional_sysctl.value must be one line of text",
		`"additional_sysctl": {"a.b": [1, 2]}`:                           "value of additional_sysctl.value must be a single value",
		`"additional_sysctl": [{"name": "a.b", "value": ""}]`:            "missing required arguments: value found in additional_sysctl",
		`"additional_sysctl": [{"name": "a.b", "value": 1, "state": 1}]`: "module: additional_sysctl.state. Supported parameters include: name, value.",
		`"additional_sysctl": ["a.b"]`:                                   "Elements value for option 'additional_sysctl' is of type str",
		`"additional_sysctl": "a.b=1 c d=2"`:                             "could not parse JSON or key=value",
		`"additional_sysctl": "a.b=1 a.b=2"`:                             "a.b is given twice",
		`"additional_sysctl": "{'a.b': 1"`:                               "unable to evaluate string as dictionary",
		`"additional_sysctl": "[{"`:                                      "unable to evaluate string as list",
		`"additional_sysctl": true`:                                      "is of type bool",
		`"additional_sysctl": {"a.b": 1, "a/b": 2}`:                      "sets a.b twice, to 1 and to 2",
		`"additional_sysctl": {"net.ipv4.ip_local_reserved_ports": "x"}`: "must be ports such as",

		`"ipv4_stack": false`:                        "at least one must be true",
		`"ipv4_stack": false, "ipv6_stack": "maybe"`: "argument 'ipv6_stack'",

		`"kube_pods_subnet": "10.0.0.0/8", "kube_service_addresses": "10.96.0.0/12"`: "10.0.0.0/8 overlaps kube_service_addresses 10.96.0.0/12",
	} {
		_, _, problems := parse(t, members)
		if assert.Len(t, problems, 1, members) {
			assert.Contains(t, problems[0].Message, want)
			assert.Contains(t, problems[0].Message, problems[0].Option)
			assert.Contains(t, members, `"`+problems[0].Option+`"`)
		}
	}
}

func TestAllProblemsComeAtOnceAndGoodValuesStay(t *testing.T) {
	opts, moduleArgs, problems := parse(t, `"zzz": 1, "colour": 2, "kube_proxy_mode": "bad", "ipv4_stack": "no", "live": "off",
		"network_tunnels": "a,b", "additional_sysctl": [7, "vm.swappiness=1", {"name": "vm.x"}]`)
	var named []string
	for _, problem := range problems {
		named = append(named, problem.Option)
	}
	assert.Equal(t, []string{
		"colour, zzz", "kube_proxy_mode", "network_tunnels", "network_tunnels", "additional_sysctl", "additional_sysctl", "ipv4_stack",
	}, named)
	assert.Len(t, strings.Split(Describe(problems), "\n"), len(problems))
	assert.NotContains(t, Describe(problems), "did you mean")
	delete(opts.Given, "ipv4_stack")
	assert.Equal(t, good(t, `"live": false, "additional_sysctl": "vm.swappiness=1"`), opts)
	assert.Equal(t, []any{"bad", false, json.Number("1")}, []any{moduleArgs["kube_proxy_mode"], moduleArgs["live"], moduleArgs["zzz"]})
}

func TestValidateNamesThePlace(t *testing.T) {
	require.NoError(t, Validate("options.json", []byte(`{"live": true}`)))
	assert.EqualError(t, Validate("options.json", []byte(`{"live": 1}`)), "/live: expected boolean, but got number")
	assert.EqualError(t, Validate("options.json", []byte(`[]`)), "expected object, but got array")
	assert.ErrorContains(t, Validate("options.json", []byte(`{"live"`)), "unexpected end")
	assert.ErrorIs(t, Validate("other.json", []byte(`{}`)), os.ErrNotExist)
}

func TestUsageListsEveryOption(t *testing.T) {
	usage := Usage()
	for _, name := range options().names() {
		assert.Contains(t, usage, "  "+name+" (")
	}
	assert.Contains(t, usage, "kube_apiserver_port (int, default 6443)")
	assert.Contains(t, usage, "Choices: vxlan, geneve, ipip, wireguard")
	for line := range strings.SplitSeq(usage, "\n") {
		assert.LessOrEqual(t, len(line), 80, line)
	}
}
