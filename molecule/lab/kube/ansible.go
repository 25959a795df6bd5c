package kube

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"kube_netprep/molecule/lab"
)

// With returns the same cluster, whose plays have other inventory variables. A nil value leaves a variable out.
func (c *Cluster) With(vars lab.Args) *Cluster {
	other := *c
	other.Vars = c.Vars.With(vars)
	return &other
}

// variables are those of the tutorial.
func (c *Cluster) variables() lab.Args {
	vars := lab.Args{
		"kube_version": Version, "kube_proxy_mode": c.Mode, "kube_network_plugin": "flannel",
		"kube_pods_subnet": PodsIPv4, "kube_service_addresses": ServicesIPv4, "kubeadm_ignore_preflight_errors": ignoredChecks,
	}
	clients := []string{ClientIPv4}
	if c.DualStack {
		clients = append(clients, ClientIPv6)
		vars = vars.With(lab.Args{"ipv6_stack": true, "kube_pods_subnet": PodsIPv4 + "," + PodsIPv6, "kube_service_addresses": ServicesIPv4 + "," + ServicesIPv6})
	}
	if c.Firewall != "" && !c.Unprepared {
		vars["kube_netprep_options"] = lab.Args{"manage_firewall": true, "cluster_clients": clients}
	}
	vars = vars.With(c.Vars)
	maps.DeleteFunc(vars, func(_ string, value any) bool { return value == nil })
	return vars
}

// Bare returns the same cluster, whose inventory has no variable of the cluster's.
func (c *Cluster) Bare() *Cluster {
	none := lab.Args{}
	for name := range c.variables() {
		none[name] = nil
	}
	return c.With(none)
}

func (c *Cluster) writeInventory(path string) {
	group := func(nodes []*lab.Host) lab.Args {
		hosts := lab.Args{}
		for _, h := range nodes {
			vars := h.HostVars().With(lab.Args{"ip": h.IPv4()})
			if c.DualStack {
				vars["ip6"] = h.IPv6()
			}
			hosts[h.Name] = vars
		}
		return lab.Args{"hosts": hosts}
	}
	text, err := yaml.Marshal(lab.Args{"all": lab.Args{
		"vars": c.variables(), "children": lab.Args{"kube_control_plane": group(c.Nodes[:1]), "kube_node": group(c.Nodes[1:])},
	}})
	require.NoError(c.t, err)
	require.NoError(c.t, os.WriteFile(path, text, 0o644))
}

// newHome returns a home folder with the collection of a release's source, or with today's.
func (c *Cluster) newHome(source string) string {
	var binary []byte
	var err error
	if source != "" {
		binary, err = os.ReadFile(filepath.Join(source, "ansible/library/kube_netprep"))
	} else if source, err = lab.RepoRoot(); err == nil {
		binary, err = lab.ModuleBinary()
	}
	require.NoError(c.t, err)
	home := c.t.TempDir()
	collection := filepath.Join(home, ".ansible/collections/ansible_collections/kube_netprep/node")
	require.NoError(c.t, os.MkdirAll(filepath.Join(collection, "binaries"), 0o755))
	require.NoError(c.t, run("bash", "-eo", "pipefail", "-c",
		`tar -c -C "$1" --dereference --exclude=__pycache__ --exclude=action_plugins galaxy.yml meta playbooks plugins roles | tar -x -C "$2"`, "copy", source, collection))
	require.NoError(c.t, os.WriteFile(filepath.Join(collection, "binaries/kube_netprep-amd64"), binary, 0o755))
	require.NoError(c.t, os.WriteFile(filepath.Join(collection, "binaries/SHA256SUMS"), fmt.Appendf(nil, "%x kube_netprep-amd64\n", sha256.Sum256(binary)), 0o644))
	// Release 0.2.0 looks for them under this name.
	require.NoError(c.t, os.Symlink("binaries", filepath.Join(collection, "bin")))
	return home
}

// PlaybookCommand prepares ansible-playbook with the cluster's inventory and the collection as it now is in the checkout.
func (c *Cluster) PlaybookCommand(ctx context.Context, playbook string, args ...string) *exec.Cmd {
	c.t.Helper()
	if *c.home == "" {
		*c.home = c.newHome("")
	}
	inventory, bin := filepath.Join(c.t.TempDir(), "hosts.yml"), lab.Tool(c.t, "ansible-2.20")
	c.writeInventory(inventory)
	cmd := exec.CommandContext(ctx, filepath.Join(bin, "ansible-playbook"), slices.Concat([]string{"-i", inventory}, args, []string{playbook})...)
	cmd.WaitDelay = 10 * time.Second
	cmd.Env = []string{"PATH=" + bin + ":/usr/bin:/bin:/usr/sbin:/sbin", "HOME=" + *c.home, "LC_ALL=C.UTF-8", "ANSIBLE_PIPELINING=true"}
	return cmd
}

// Play is Playbook for a playbook's text.
func (c *Cluster) Play(text string, args ...string) lab.Outcome {
	c.t.Helper()
	path := filepath.Join(c.t.TempDir(), "play.yml")
	require.NoError(c.t, os.WriteFile(path, []byte(text), 0o644))
	return c.Playbook(path, args...)
}

// Playbook runs a playbook, such as kube_netprep.node.prepare. One that fails is an Outcome like any other.
func (c *Cluster) Playbook(playbook string, args ...string) lab.Outcome {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Minute)
	defer cancel()
	root, err := lab.RepoRoot()
	require.NoError(c.t, err)
	cmd := c.PlaybookCommand(ctx, playbook, args...)
	cmd.Env = append(cmd.Env, "ANSIBLE_CALLBACK_PLUGINS="+filepath.Join(root, "ansible/tests/testdata/callback_plugins"))
	return lab.RunAnsible(c.t, cmd)
}
