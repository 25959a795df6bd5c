package main_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

var inUseAsUser = []string{"setpriv", "--reuid=1000", "--regid=1000", "--clear-groups"}

// inUseListen starts a program of that name, which answers every request on a port with the body. It returns a function that stops it.
func inUseListen(t *testing.T, h *lab.Host, program, port, body string) (stop func()) {
	t.Helper()
	h.WriteFile("/tmp/answer-"+port, "#!/bin/sh\nsed -n '/^.$/q'\nprintf 'HTTP/1.0 200 OK\\r\\n\\r\\n"+body+"'\n")
	h.Sh("ln -sf /usr/bin/socat /tmp/" + program)
	owner := "ss -Hltnp 'sport = :" + port + "' | grep -o 'pid=[0-9]*'"
	neighbourStart(t, h, "/tmp/"+program+" TCP-LISTEN:"+port+",fork,reuseaddr EXEC:/tmp/answer-"+port, owner)
	return func() {
		h.Sh("eval $(" + owner + "); kill $pid; export pid; " + lab.Until("[ ! -e /proc/$pid/net/dev ]"))
	}
}

func TestWhoHoldsTheKubeletPort(t *testing.T) {
	h := lab.Node(t, lab.With("tools"))
	args := lab.Args{"kubeadm_ignore_preflight_errors": "Swap,NumCPU"}
	own := []string{"Swap", "NumCPU"}
	assert.Equal(t, own, h.MustApply(args).IgnorePreflightErrors)

	stop := inUseListen(t, h, "kubelet", "10250", "")
	result := h.MustApply(args)
	assert.Equal(t, append(own, "Port-10250"), result.IgnorePreflightErrors)
	assert.Empty(t, result.Warnings)
	assert.Equal(t, []string{"port-10250"}, h.MustApply(lab.Args{"kubeadm_ignore_preflight_errors": "port-10250"}).IgnorePreflightErrors)
	for _, list := range []string{"all", "Swap,ALL"} {
		assert.Equal(t, []string{"all"}, h.MustApply(lab.Args{"kubeadm_ignore_preflight_errors": list}).IgnorePreflightErrors)
	}
	assert.Empty(t, h.Check(args, inUseAsUser...).Warnings, "a user who cannot see the owner raises no false alarm")
	stop()

	// A kubelet that runs without the port is no excuse for the program that has it.
	inUseListen(t, h, "kubelet", "10248", "")
	stop = inUseListen(t, h, "nginx", "10250", "")
	assert.Contains(t, neighbourWarning(t, h, args, "port_in_use").Message, "nginx (pid "+h.Sh("pgrep -x nginx")+")")
	assert.Equal(t, own, h.MustApply(args).IgnorePreflightErrors)
	stop()
	neighbourQuiet(t, h, args)
}

func TestWithoutRoot(t *testing.T) {
	h := lab.Node(t, lab.With("tools"))
	args := lab.Args{"kube_network_plugin": "flannel"}
	refused := func(args lab.Args) {
		t.Helper()
		before := h.Fingerprint()
		result := h.Apply(args, inUseAsUser...)
		assert.True(t, result.Failed)
		assert.False(t, result.Changed)
		assert.Equal(t, []string{"not_root"}, result.Codes("error"))
		assert.Contains(t, result.Finding("not_root").Fix, "become: true")
		requireSameHost(t, before, h.Fingerprint())
	}
	refused(args)

	h.MustApply(args)
	for _, result := range []lab.Result{h.Apply(args, inUseAsUser...), h.Check(args, inUseAsUser...)} {
		assert.True(t, result.Ready, "nothing to change needs no root: %s", result.Msg)
		assert.False(t, result.Failed || result.Changed)
		assert.Empty(t, result.Warnings)
	}
	refused(crashReset)
}

func TestResetOfANodeInUse(t *testing.T) {
	h := lab.Node(t, lab.With("tools"))
	original := crashSnapshot(h)
	h.MustApply(crashFirst)
	h.Sh("nft add table ip kube-proxy")
	prepared := crashSnapshot(h)

	for program, name := range map[string]string{"kubelet": "kubelet", "kube-proxy": "kube-proxy", "k3s-agent": "k3s", "rke2": "rke2", "kubelite": "kubelite"} {
		stop := inUseListen(t, h, program, "10248", "")
		for _, result := range []lab.Result{h.Check(crashReset), h.Apply(crashReset)} {
			assert.True(t, result.Failed)
			assert.False(t, result.Changed)
			assert.Equal(t, []string{"node_in_use"}, result.Codes("error"))
			assert.Contains(t, result.Msg, name)
		}
		stop()
	}
	requireSameHost(t, prepared, crashSnapshot(h))

	// A kind cluster on the same machine is another node.
	neighbourStart(t, h, "unshare --net /tmp/kubelet TCP-LISTEN:10250 /dev/null", "pgrep -f '^/tmp/kubelet'")
	assert.False(t, h.Check(crashReset).Failed)

	inUseListen(t, h, "kubelet", "10250", "")
	assert.True(t, h.MustApply(crashReset.With(lab.Args{"force": true})).Changed)
	requireSameHost(t, original, crashSnapshot(h))
}

func TestFewerOptionsTakeNothingFromANodeInUse(t *testing.T) {
	h := lab.Node(t, lab.With("tools"))
	full := crashFirst.With(lab.Args{"kube_proxy_mode": "nftables"})
	somaxconn := h.Sh("sysctl -n net.core.somaxconn")
	h.MustApply(full)
	inUseListen(t, h, "kubelet", "10250", "")
	inUseListen(t, h, "kube-proxy", "10249", "nftables")
	h.Sh("nft add table ip kube-proxy; iptables -t nat -N KUBE-SVC-LEFTOVERLEFTOVER")
	prepared := withoutStateFile(crashSnapshot(h))

	adHoc := h.MustApply(lab.Args{})
	assert.Equal(t, "nftables", adHoc.ProxyMode)
	assert.Empty(t, adHoc.Actions)
	assert.Equal(t, []string{"stale_proxy_state"}, adHoc.Codes("warning"))
	requireSameHost(t, prepared, withoutStateFile(crashSnapshot(h)))

	// Other options add to what is there, also at the next boot.
	other := lab.Args{"kube_network_plugin": "calico", "kube_apiserver_node_port_range": "40000-40100"}
	h.MustApply(other)
	assert.False(t, h.MustApply(other).Changed)
	const read = "sysctl -n net.core.somaxconn net.ipv6.conf.all.forwarding net.ipv4.ip_local_reserved_ports"
	require.Equal(t, "5000\n1\n30000-32767,40000-40100", h.Sh(read))
	h.Sh("sysctl -w net.core.somaxconn=1 net.ipv6.conf.all.forwarding=0 net.ipv4.ip_local_reserved_ports=1; /usr/lib/systemd/systemd-sysctl --prefix=/net")
	require.Equal(t, "5000\n1\n30000-32767,40000-40100", h.Sh(read))

	// What is left out stays on record, so giving something up takes its name.
	tidy := other.With(lab.Args{"remove_stale": true, "ipv6_stack": false, "additional_sysctl": lab.Args{}})
	predicted := h.Check(tidy)
	result := h.MustApply(tidy)
	assert.Equal(t, predicted.Actions, result.Actions)
	assert.Empty(t, result.Warnings)
	assert.Equal(t, somaxconn+"\n0\n40000-40100", h.Sh(read))
	assert.NotContains(t, h.ReadFile("/etc/sysctl.d/zz-kube_netprep.conf"), "somaxconn")
	assert.Equal(t, "table ip kube-proxy {", h.Sh("nft list ruleset 2>&1 | grep -i kube"))
	assert.False(t, h.MustApply(tidy).Changed)
}
