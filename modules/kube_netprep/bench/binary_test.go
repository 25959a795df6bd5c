//go:build bench

package bench_test

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// typical is a Calico node that a namespace can be prepared for.
var typical = lab.Args{
	"kube_version": "1.34.3", "kube_proxy_mode": "iptables", "kube_network_plugin": "calico",
	"kube_pods_subnet": "10.233.64.0/18", "kube_service_addresses": "10.233.0.0/18",
}

// measuredNode has a kernel package, so that a run reads a real module index.
func measuredNode(t *testing.T) *lab.Host {
	return lab.Node(t, lab.With("kernel", "python", "time", "tools"))
}

func script(t *testing.T, name string, args ...string) *exec.Cmd {
	root, err := lab.RepoRoot()
	require.NoError(t, err)
	return exec.Command(filepath.Join(root, "scripts", name), args...)
}

func TestBinaryIsSmallAndStatic(t *testing.T) {
	for _, arch := range []string{"amd64", "arm64"} {
		path := filepath.Join(t.TempDir(), arch)
		build := script(t, "build", path)
		build.Env = append(os.Environ(), "GOARCH="+arch)
		out, err := build.CombinedOutput()
		require.NoError(t, err, "%s", out)

		info, err := os.Stat(path)
		require.NoError(t, err)
		atMost(t, arch+" binary, MB", float64(info.Size())/megabyte, 16)

		binary, err := elf.Open(path)
		require.NoError(t, err)
		for _, segment := range binary.Progs {
			assert.NotContains(t, []elf.ProgType{elf.PT_INTERP, elf.PT_DYNAMIC}, segment.Type, "%s is not static", arch)
		}
		require.NoError(t, binary.Close())
	}
}

func TestRunWithNothingToChange(t *testing.T) {
	h := measuredNode(t)
	run := converged(t, h, typical)

	atMost(t, "child processes", float64(childProcesses(t, run)), 0)

	atMost(t, "peak memory, MB", run.peakMegabytes(t), 20)
	requireNearPythonsStart(t, run, 201)
}

func requireNearPythonsStart(t *testing.T, run program, rounds int) {
	t.Helper()
	ours, python := inTurns(t, rounds, run, program{run.host, "python3 -c pass"})
	t.Logf("the module takes %v, python3 -c pass %v", ours, python)
	atMost(t, "time against python3 -c pass", ratio(ours, python), 1.5)
}

// cluttered is a converged node with configuration files of others, and the rules that kube-proxy makes for Services.
func cluttered(t *testing.T, files, services int) program {
	h := measuredNode(t)
	h.Sh(fmt.Sprintf(`mkdir -p /etc/sysctl.d /etc/modprobe.d
for i in $(seq %d); do
	printf '# tuning\nnet.ipv4.conf.if%%s.rp_filter = 2\nnet.ipv4.conf.br%%s*.arp_ignore = 1\nvm.swappiness = 1\n' $i $i >/etc/sysctl.d/50-$i.conf
	printf '# hardening\nblacklist fs%%s\ninstall proto%%s /bin/false\noptions nic%%s a=1\n' $i $i $i >/etc/modprobe.d/50-$i.conf
done`, files/2))

	var rules strings.Builder
	rules.WriteString("*nat\n:KUBE-SERVICES -\n")
	for i := range services {
		fmt.Fprintf(&rules, `:KUBE-SVC-%016[1]d -
:KUBE-SEP-%016[1]d -
-A KUBE-SERVICES -d 10.233.%[2]d.%[3]d -p tcp --dport 80 -j KUBE-SVC-%016[1]d
-A KUBE-SVC-%016[1]d ! -s 10.233.64.0/18 -j MARK --or-mark 0x4000
-A KUBE-SVC-%016[1]d -j KUBE-SEP-%016[1]d
-A KUBE-SEP-%016[1]d -s 10.233.64.9 -j MARK --or-mark 0x4000
-A KUBE-SEP-%016[1]d -p tcp -j DNAT --to-destination 10.233.64.9:8080
`, i, i/256, i%256)
	}
	h.WriteFile("/run/rules", rules.String()+"COMMIT\n")
	h.Sh("iptables-restore /run/rules")
	return converged(t, h, typical)
}

func TestTenTimesTheFilesAndRules(t *testing.T) {
	const files, services, rulesPerService = 200, 500, 5
	small, large := cluttered(t, files, services), cluttered(t, 10*files, 10*services)
	smallTime, largeTime := inTurns(t, 31, small, large)
	smallPeak, largePeak := small.peakMegabytes(t), large.peakMegabytes(t)
	t.Logf("%d files and %d rules take %v and %.1f MB; ten times as many %v and %.1f MB",
		files, services*rulesPerService, smallTime, smallPeak, largeTime, largePeak)
	atMost(t, "growth in time", ratio(largeTime, smallTime), 10)
	atMost(t, "growth in memory", largePeak/smallPeak, 10)
}
