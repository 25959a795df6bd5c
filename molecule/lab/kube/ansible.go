package kube

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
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
func (c *Cluster) Play(text string, args ...string) Outcome {
	c.t.Helper()
	path := filepath.Join(c.t.TempDir(), "play.yml")
	require.NoError(c.t, os.WriteFile(path, []byte(text), 0o644))
	return c.Playbook(path, args...)
}

// Playbook runs a playbook, such as kube_netprep.node.prepare. One that fails is an Outcome like any other.
func (c *Cluster) Playbook(playbook string, args ...string) Outcome {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Minute)
	defer cancel()
	root, err := lab.RepoRoot()
	require.NoError(c.t, err)
	record := filepath.Join(c.t.TempDir(), "record")
	cmd := c.PlaybookCommand(ctx, playbook, args...)
	cmd.Env = append(cmd.Env, "RECORD_FILE="+record, "ANSIBLE_CALLBACK_PLUGINS="+filepath.Join(root, "ansible/tests/testdata/callback_plugins"))
	out, err := cmd.CombinedOutput()
	require.NotNil(c.t, cmd.ProcessState, err)
	o := Outcome{t: c.t, Output: string(out), Status: cmd.ProcessState.ExitCode()}
	lines, _ := os.ReadFile(record) // Only a run of tasks leaves one.
	for line := range bytes.Lines(lines) {
		var event Event
		require.NoError(c.t, json.Unmarshal(line, &event))
		o.Events = append(o.Events, event)
	}
	return o
}

// Outcome is how a playbook ended.
type Outcome struct {
	Output string
	Status int
	Events []Event

	t testing.TB
}

// Event is a task's result on a host. Its status is ok, changed, failed, skipped or unreachable.
type Event struct {
	Task, Host, Status string
	Result             json.RawMessage
}

// Succeeded requires that no task failed.
func (o Outcome) Succeeded() Outcome {
	o.t.Helper()
	require.Zero(o.t, o.Status, o.Output)
	return o
}

// Failed requires that a task failed, and that the output has each text.
func (o Outcome) Failed(texts ...string) Outcome {
	o.t.Helper()
	require.Equal(o.t, 2, o.Status, o.Output)
	for _, text := range texts {
		require.Contains(o.t, o.Output, text)
	}
	return o
}

// Changes names each task that changed something, with its host.
func (o Outcome) Changes() (changes []string) {
	for _, event := range o.Events {
		if event.Status == "changed" {
			changes = append(changes, event.Host+": "+event.Task)
		}
	}
	return changes
}

// Decode reads a task's last result on a host.
func (o Outcome) Decode(task, host string, into any) {
	o.t.Helper()
	for _, event := range slices.Backward(o.Events) {
		if event.Task == task && event.Host == host {
			require.NoError(o.t, json.Unmarshal(event.Result, into), string(event.Result))
			return
		}
	}
	require.FailNow(o.t, "the task did not run", "%q on %s:\n%s", task, host, o.Output)
}

// Fact reads the value that a fact was last given on any host.
func (o Outcome) Fact(name string, into any) {
	o.t.Helper()
	for _, event := range slices.Backward(o.Events) {
		var result struct {
			Facts map[string]json.RawMessage `json:"ansible_facts"`
		}
		if json.Unmarshal(event.Result, &result) == nil && result.Facts[name] != nil {
			require.NoError(o.t, json.Unmarshal(result.Facts[name], into))
			return
		}
	}
	require.FailNow(o.t, "the fact was not set", "%s:\n%s", name, o.Output)
}
