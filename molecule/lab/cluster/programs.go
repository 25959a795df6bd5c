package cluster

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// install copies a Kubernetes program to the host, outside its PATH, and returns where it is.
func install(t testing.TB, h *lab.Host, program, version string) string {
	t.Helper()
	path := filepath.Join(filepath.Dir(lab.ModulePath), version, program)
	if _, err := h.Try("test -x " + path); err != nil {
		h.Put(filepath.Join(lab.Tool(t, "kubernetes-"+version), program), path)
	}
	return path
}

// daemon is a program that runs in the background on a host.
type daemon struct {
	host *lab.Host
	name string
}

// start returns once the shell condition holds, and fails if the program ends first.
func (d daemon) start(t testing.TB, command, ready string) {
	t.Helper()
	_, err := d.host.Try(fmt.Sprintf(`%s </dev/null >/run/%s.log 2>&1 &
		echo $! >/run/%[2]s.pid
		timeout %.0[3]f sh -ec %[4]s sh $!`,
		command, d.name, patience.Seconds(), lab.Quote("until "+ready+"; do kill -0 $1; sleep 1; done")))
	if err != nil {
		require.FailNow(t, d.name+" did not start", d.log())
	}
}

func (d daemon) stop() {
	d.host.Sh(fmt.Sprintf(`pid=$(cat /run/%s.pid); kill $pid; timeout 60 tail -s 0.2 --pid $pid -f /dev/null`, d.name))
}

func (d daemon) log() string { return d.host.Sh("tail -n 100 /run/" + d.name + ".log") }

// WithRuntime gives a VM the container runtime without which kubelet will not start.
var WithRuntime = lab.With("containerd")

// StartKubelet starts kubelet 1.34 with no cluster, as after a failed kubeadm init, and waits until it
// holds its port. It returns a function that ends it. The VM must be made WithRuntime.
func StartKubelet(t testing.TB, h *lab.Host) (stop func()) {
	t.Helper()
	h.WriteFile("/run/kubelet.yml", `
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
`)
	kubelet := daemon{h, "kubelet"}
	kubelet.start(t, install(t, h, "kubelet", "1.34")+" --config=/run/kubelet.yml", `grep -q ':280A 0*:0000 0A' /proc/net/tcp /proc/net/tcp6`)
	return kubelet.stop
}

var (
	preflightError = regexp.MustCompile(`\[ERROR ([^\]]+)\]`)
	// notOfTheNetwork are the checks that a small VM without Kubernetes installed fails. They also
	// keep kubeadm from going on to pull images.
	notOfTheNetwork = regexp.MustCompile(`^(NumCPU|Mem|KubeletVersion|FileExisting-crictl|CRI)$`)
)

// PreflightErrors runs the checks of kubeadm init (1.29, 1.31 or 1.34) for a dual-stack cluster, and
// returns the names of the errors, less those about the VM's size and the missing Kubernetes.
func PreflightErrors(t testing.TB, h *lab.Host, version string, ignore []string) []string {
	t.Helper()
	h.WriteFile("/run/kubeadm.yml", fmt.Sprintf(`
apiVersion: kubeadm.k8s.io/v1beta3
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: "%s1"}
---
apiVersion: kubeadm.k8s.io/v1beta3
kind: ClusterConfiguration
kubernetesVersion: v%s.0
networking: {serviceSubnet: "%s,%s"}
`, IPv6.lan, version, IPv6.serviceRange, IPv4.serviceRange))
	out, _ := h.Command(install(t, h, "kubeadm", version), "init", "phase", "preflight", "--config=/run/kubeadm.yml",
		"--ignore-preflight-errors="+strings.Join(ignore, ",")).CombinedOutput()
	require.Contains(t, string(out), "[ERROR NumCPU]", "kubeadm did not run its checks")

	var names []string
	for _, match := range preflightError.FindAllStringSubmatch(string(out), -1) {
		if !notOfTheNetwork.MatchString(match[1]) {
			names = append(names, match[1])
		}
	}
	return names
}
