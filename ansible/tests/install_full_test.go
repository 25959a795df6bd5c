//go:build full

package tests_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/molecule/lab"
	"kube_netprep/molecule/lab/kube"
)

func TestRunServesMixedArchitectures(t *testing.T) {
	t.Parallel()
	amd64, arm64 := node(t, "amd64"), node(t, "arm64")
	emulateARM(t, arm64)
	run := []string{"env", "INVENTORY=" + lab.Inventory(t, amd64, arm64), "ANSIBLE_HOME=" + t.TempDir(), checkout(t) + "/scripts/run"}
	// The emulator passes on no netfilter requests, which the packet test needs.
	out := sh(t, append(run, "-e", `{"kube_netprep_options": {"verify": "never"}}`)...)

	assert.Regexp(t, `(?s)arm64 +: ok=\d+ +changed=1.*arm64 +: ok=\d+ +changed=0`, out)
	// Byte 18 of an ELF file is its machine.
	assert.Equal(t, "3e", amd64.Sh("od -An -tx1 -j18 -N1 "+cachedBinary))
	assert.Equal(t, "b7", arm64.Sh("od -An -tx1 -j18 -N1 "+cachedBinary))
	assert.Contains(t, arm64.ReadFile(bootFile), "net.ipv4.ip_forward = 1")
}

func TestTwoReleasesOfOneCommitAreIdentical(t *testing.T) {
	lab.NeedRoot(t)
	t.Parallel()
	first, other := t.TempDir(), checkout(t)
	sh(t, "env", "REPOSITORY="+someRepository, "scripts/release", first)
	sh(t, "sh", "-ec", `umask 077; TZ=Asia/Tokyo make -C "$1" release REPOSITORY="$2"`, "sh", other, someRepository)
	sh(t, "diff", "-r", first, other+"/dist")
}

// everyPlaybook is in an order in which each can run. The doctor finds no cluster on these hosts, and the switch needs one.
var everyPlaybook = []string{"groups", "kubespray", "prepare", "audit", "connectivity", "doctor", "reset"}

func TestEveryPlaybookRunsFromTheTarballAndFromGit(t *testing.T) {
	onExactly(t, func(t *testing.T, version string) {
		hosts := lab.NewSwitch(t, lab.With("tools")).Nodes("master", "worker")
		for _, c := range bothInstalls(t, version, hosts) {
			c = c.grouped(kubesprayGroups + "[all:vars]\nkube_proxy_mode=nftables\nkube_network_plugin=flannel\n" +
				"kube_netprep_doctor_fail=false\n")
			for _, name := range everyPlaybook {
				c.playbook("kube_netprep.node."+name, "-e", "kube_netprep_kubespray="+filepath.Join(repo, standIn)).Succeeded()
				assert.Equal(t, name != "groups" && name != "reset", exists(hosts[1], bootFile), name)
			}
		}
	}, oldest, newest)
}

func TestTheSwitchRunsFromTheTarballAndFromGit(t *testing.T) {
	cluster := kube.Start(t, kube.Options{Mode: "nftables"})
	for version, install := range map[string]int{oldest: 0, newest: 1} {
		mode := map[string]string{"nftables": "iptables", "iptables": "nftables"}[cluster.ProxyMode(cluster.Nodes[1])]
		c := bothInstalls(t, version, cluster.Nodes)[install].grouped("[kube_control_plane]\nnode1\n[kube_node]\nnode2\nnode3\n" +
			"[all:vars]\nkube_version=" + kube.Version + "\nkube_network_plugin=flannel\nkube_proxy_mode=" + mode + "\n")
		c.playbook("kube_netprep.node.switch_mode").Succeeded()
		assert.Equal(t, mode, cluster.ProxyMode(cluster.Nodes[1]), version)
	}
}

// bothInstalls returns a controller that has the tarball, and one that has installed from a git URL.
func bothInstalls(t *testing.T, version string, hosts []*lab.Host) []controller {
	fromGit := bare(t, version, hosts...).withGo()
	fromGit.run("ansible-galaxy", "collection", "install", "git+file://"+checkout(t)).Succeeded()
	return []controller{installed(t, version, hosts...), fromGit}
}
