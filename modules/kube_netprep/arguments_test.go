package main_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// runArgumentsFile gives the module a file with exactly this content.
func runArgumentsFile(t *testing.T, h *lab.Host, content string) lab.Result {
	t.Helper()
	h.InstallModule()
	h.WriteFile("/tmp/args", content)
	out, _ := h.Command(lab.ModulePath, "/tmp/args").CombinedOutput() // Ansible ignores the exit code too.
	require.Equal(t, len(out)-1, strings.IndexByte(string(out), '\n'), "not one line: %s", out)
	return lab.ParseResult(t, out)
}

func TestBadArgumentsAreAllListedAndChangeNothing(t *testing.T) {
	h := lab.Node(t)
	before := h.Fingerprint()
	result := h.Apply(lab.Args{
		"kube_proxy_mod":         "ipvs",
		"kube_network_plugin":    "calcio",
		"kube_version":           1.3,
		"manage_packages":        "sometimes",
		"kube_pods_subnet":       "10.0.0.0/8",
		"kube_service_addresses": "10.96.0.0/12",
		"additional_modules":     []string{"--dry-run", "veth\nsctp"},
		"additional_sysctl": lab.Args{
			"../../etc/hostname":  "x",
			"net.core.somaxconn":  "1\nnet.ipv4.ip_forward = 0",
			"net.ipv4.ip_forward": 0,
		},
	})
	assert.True(t, result.Failed)
	assert.False(t, result.Changed)
	for _, part := range []string{
		"Unsupported parameters for (kube_netprep) module: kube_proxy_mod.", "did you mean kube_proxy_mode?",
		"value of kube_network_plugin must be one of: ", "got: calcio (did you mean calico?)",
		"value of kube_version is 1.3", "quote it",
		"argument 'manage_packages' is of type str",
		"kube_pods_subnet 10.0.0.0/8 overlaps kube_service_addresses",
		"got: --dry-run", `got: "veth\nsctp"`,
		"value of additional_sysctl has a bad name", "value of additional_sysctl.value must be one line",
	} {
		assert.Contains(t, result.Msg, part)
	}
	assert.Regexp(t, `(?m)^additional_sysctl.* net\.ipv4\.ip_forward`, result.Msg, "the contradiction of a needed value")
	assert.Equal(t, before, h.Fingerprint())
}

func TestBadArgumentsFilesAreRefused(t *testing.T) {
	h := lab.Node(t)
	h.InstallModule()
	before := h.Fingerprint()
	for want, content := range map[string]string{
		"is empty":          "",
		"cut off":           `{"kube_proxy_mode": "nftables", "_ansible_check_m`,
		"not valid JSON":    "kube_proxy_mode=nftables",
		"larger than 1 MiB": `{"kube_version": "` + strings.Repeat("1", 1<<20) + `"}`,

		"additional_sysctl is nested more than 32 levels": `{"additional_sysctl": ` + strings.Repeat("[", 500_000),
		"additional_modules has more than 1000 items":     `{"additional_modules": [` + strings.Repeat(`"a",`, 200_000) + `"a"]}`,
	} {
		result := runArgumentsFile(t, h, content)
		assert.True(t, result.Failed && !result.Changed, want)
		assert.Contains(t, result.Msg, want)
	}

	for path, want := range map[string]string{"/tmp/nothing": "no such file", "/dev/zero": "larger than 1 MiB"} {
		out, _ := h.Command(lab.ModulePath, path).CombinedOutput()
		assert.Contains(t, lab.ParseResult(t, out).Msg, want)
	}
	assert.Equal(t, before, h.Fingerprint())
}

func TestMessyArgumentsGiveTheSamePlan(t *testing.T) {
	h := lab.Node(t, lab.With("tools"))
	clean := runArgumentsFile(t, h, `{
		"_ansible_check_mode": true, "kube_version": "1.33", "kube_proxy_mode": "nftables", "ipv6_stack": true,
		"kube_network_plugin": "flannel", "network_tunnels": ["vxlan"], "kube_apiserver_port": 8443,
		"kube_pods_subnet": ["10.1.0.0/16", "fd00:1::/56"], "kubeadm_ignore_preflight_errors": ["Swap", "NumCPU"],
		"additional_sysctl": [{"name": "net.ipv4.tcp_rmem", "value": "4096 8192 16384"}, {"name": "net.ipv4.tcp_sack", "value": "0"}]}`)
	require.False(t, clean.Failed, clean.Msg)
	require.Subset(t, clean.Acted("sysctl"), []string{"net.ipv4.tcp_rmem", "net.ipv4.tcp_sack", "net.ipv6.conf.all.forwarding"})

	for name, content := range map[string]string{
		"ad hoc": `{
			"_ansible_check_mode": true, "kube_version": "v1.33.2", "kube_proxy_mode": "NFTables", "ipv6_stack": "yes",
			"kube_network_plugin": "Flannel ", "network_tunnels": "VXLAN,", "kube_apiserver_port": "8443",
			"kube_pods_subnet": "10.1.0.0/16, FD00:1::/56", "kubeadm_ignore_preflight_errors": "Swap, NumCPU",
			"additional_sysctl": "net.ipv4.tcp_rmem='4096 8192 16384' net.ipv4.tcp_sack=0"}`,
		"templated": `{
			"_ansible_check_mode": true, "_ansible_unheard_of": {}, "kube_version": 1.33, "kube_proxy_mode": "nftables\n",
			"ipv6_stack": 1, "ipv4_stack": "", "state": null, "kube_network_plugin": "flannel", "kube_apiserver_port": 8443.0,
			"network_tunnels": ["", "vxlan", "__omit_place_holder__9f2c"], "kube_pods_subnet": ["10.1.0.0/16,fd00:1::/56", null],
			"kubeadm_ignore_preflight_errors": "['Swap', 'NumCPU']",
			"additional_sysctl": {"net/ipv4/tcp_rmem": "4096\t8192  16384", "net/ipv4/tcp_sack": false}}`,
	} {
		messy := runArgumentsFile(t, h, content)
		messy.Invocation, messy.Raw = clean.Invocation, clean.Raw
		assert.Equal(t, clean, messy, name)
	}
}

func TestHelpAndVersion(t *testing.T) {
	h := lab.Node(t)
	h.InstallModule()
	before := h.Fingerprint()
	help := h.Sh(lab.ModulePath + " --help")
	assert.Contains(t, help, "kube_proxy_mode (str, default auto)")
	assert.Contains(t, help, "Choices: auto, iptables, ipvs, nftables")
	assert.Regexp(t, `^kube_netprep \S+$`, h.Sh(lab.ModulePath+" --version"))

	_, err := h.Try(lab.ModulePath)
	assert.ErrorContains(t, err, "Usage:", "without a file it prints the usage and fails")
	assert.Equal(t, before, h.Fingerprint())
}
