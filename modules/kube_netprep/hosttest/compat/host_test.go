package compat

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// hosts are the ways in which a release prepared a node. Before is what the node had before that.
var hosts = map[string]struct {
	before string
	args   lab.Args
}{
	"defaults": {"true", lab.Args{}},
	"flannel": {
		"sysctl -w net.ipv4.ip_local_reserved_ports=8080,30500-30600 net.bridge.bridge-nf-call-iptables=0 net.ipv4.conf.all.accept_redirects=0",
		lab.Args{
			"kube_proxy_mode": "nftables", "kube_network_plugin": "flannel", "kube_version": "1.33", "kube_pods_subnet": "10.244.0.0/16",
			"additional_sysctl": map[string]any{"net.ipv4.tcp_rmem": "4096 87380 8388608", "net/ipv4/conf/eth0/rp_filter": 2},
		},
	},
	"calico-dual-stack": {
		"ip -6 route replace default via fe80::1 dev eth0 proto ra; sysctl -w net.ipv4.conf.eth0.forwarding=1; rm -r /etc/modules-load.d",
		lab.Args{"kube_proxy_mode": "iptables", "kube_network_plugin": "calico", "ipv6_stack": true, "kube_apiserver_node_port_range": "31000-31999"},
	},
}

// stored is all that a release left on a host, and what it answered.
type stored struct {
	Files   map[string]string
	Sysctls []string
	Answer  answer
}

// answer is the part of a result that playbooks act on.
type answer struct {
	Ready                 bool
	ProxyMode             string
	IPVSRequired          bool
	IgnorePreflightErrors []string
	KubeProxyConfig       map[string]any
}

func answerOf(r lab.Result) answer {
	return answer{r.Ready, r.ProxyMode, r.IPVSRequired, r.IgnorePreflightErrors, r.KubeProxyConfig}
}

func nodeBefore(t *testing.T, name string) *lab.Host {
	h := lab.Node(t, lab.With("tools"))
	h.Sh(hosts[name].before)
	return h
}

func recordHost(t *testing.T, name string) {
	h := nodeBefore(t, name)
	before := h.Fingerprint()
	s := stored{Files: map[string]string{}, Answer: answerOf(h.MustApply(hosts[name].args))}
	for line := range strings.Lines(h.Fingerprint()) {
		switch words := strings.Fields(line); {
		case strings.Contains(before, line):
		case words[0] != "file":
			s.Sysctls = append(s.Sysctls, strings.TrimSpace(line))
		case words[2] == "f":
			s.Files[words[1]] = h.ReadFile(words[1])
		}
	}
	text, err := json.MarshalIndent(s, "", "  ")
	require.NoError(t, err)
	save(t, name+".json", string(text)+"\n")
}

// putOn leaves a host as the release did. The boot file goes first, because a write to one sysctl can overwrite others.
func (s stored) putOn(h *lab.Host) {
	for path, content := range s.Files {
		h.WriteFile(path, content)
	}
	script := "sysctl -p /etc/sysctl.d/*kube_netprep.conf\n"
	for _, line := range s.Sysctls {
		path, value, _ := strings.Cut(line, ":")
		script += `[ "$(cat ` + path + `)" = ` + lab.Quote(value) + " ] || echo " + lab.Quote(value) + " >" + path + "\n"
	}
	h.Sh(script)
}

func TestAHostOfAnEarlierReleaseConvergesAndResets(t *testing.T) {
	for name, host := range hosts {
		if *record != "" {
			recordHost(t, name)
			continue
		}
		for _, release := range releases(t) {
			var s stored
			require.NoError(t, json.Unmarshal([]byte(read(t, release, name+".json")), &s))
			reset := lab.Args{"state": "absent"}

			t.Run(filepath.Base(release)+" "+name, func(t *testing.T) {
				t.Parallel()
				h := nodeBefore(t, name)
				before := h.Fingerprint()
				s.putOn(h)
				h.MustApply(reset)
				require.Equal(t, before, h.Fingerprint(), "a reset alone")

				s.putOn(h)
				assert.Equal(t, s.Answer.ProxyMode, h.Check(host.args.With(lab.Args{"kube_proxy_mode": "auto"})).ProxyMode)
				converged := h.MustApply(host.args)
				assert.Equal(t, s.Answer, answerOf(converged))
				assert.Subset(t, strings.Split(h.Fingerprint(), "\n"), s.Sysctls)
				assert.False(t, h.MustApply(host.args).Changed)
				h.MustApply(reset)
				assert.Equal(t, before, h.Fingerprint(), "a reset after converging")
			})
		}
	}
}
