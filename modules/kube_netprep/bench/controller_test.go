//go:build bench

package bench_test

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

const ourName = "kube_netprep.node.kube_netprep"

// controller is Ansible with the stock collections and ours, installed from its tarball.
type controller struct{ bin, home string }

func newController(t *testing.T) controller {
	c := controller{lab.Tool(t, "collections"), t.TempDir()}
	dist := script(t, "dist", c.home)
	dist.Stderr = os.Stderr
	tarball, err := dist.Output()
	require.NoError(t, err)
	out, err := c.command("ansible-galaxy", "collection", "install", "--offline", strings.TrimSpace(string(tarball))).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return c
}

func (c controller) command(name string, args ...string) *exec.Cmd {
	command := exec.Command(filepath.Join(c.bin, name), args...)
	command.Dir = c.home
	command.Env = append(os.Environ(), "LC_ALL=C.UTF-8", "ANSIBLE_HOME="+c.home, "ANSIBLE_NOCOLOR=1",
		"ANSIBLE_PIPELINING=1", "ANSIBLE_SSH_ARGS=-o ControlMaster=auto -o ControlPersist=30m")
	return command
}

// object is a play or a task.
type object = map[string]any

func play(name string, tasks ...object) object {
	return object{"name": name, "hosts": "all", "gather_facts": false, "become": true, "tasks": tasks}
}

// roundTrip is the least that a task on a host can cost. It also opens the connection for the plays after it.
var roundTrip = object{"ansible.builtin.raw": "true", "changed_when": false}

// ourRole takes the options as variables, as it does beside kubespray.
func ourRole(variables lab.Args) object {
	return object{"ansible.builtin.import_role": object{"name": ourName}, "vars": variables}
}

// outcome is a run of ansible-playbook that succeeded.
type outcome struct {
	output string
	// plays holds, by name, the time from each play's banner to the next.
	plays         map[string][]time.Duration
	wall, cpu     time.Duration
	peakMegabytes float64
}

var changedHost = regexp.MustCompile(`: ok=\d+ +changed=[1-9]`)

func (o outcome) changedHosts() int { return len(changedHost.FindAllString(o.output, -1)) }

// write saves plays as a playbook, and returns its path.
func (c controller) write(t *testing.T, plays ...object) string {
	text, err := json.Marshal(plays)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "playbook.yml")
	require.NoError(t, os.WriteFile(path, text, 0o644))
	return path
}

func (c controller) run(t *testing.T, inventory, playbook string, flags ...string) outcome {
	t.Helper()
	command := c.command("ansible-playbook", append(flags, "--inventory", inventory, playbook)...)
	stdout, err := command.StdoutPipe()
	require.NoError(t, err)
	command.Stderr = command.Stdout
	start := time.Now()
	require.NoError(t, command.Start())

	result := outcome{plays: map[string][]time.Duration{}}
	var output strings.Builder
	current, since := "", start
	lines := bufio.NewScanner(stdout)
	lines.Buffer(nil, 1<<24)
	for lines.Scan() {
		output.WriteString(lines.Text() + "\n")
		if banner, found := strings.CutPrefix(lines.Text(), "PLAY "); found {
			result.plays[current] = append(result.plays[current], time.Since(since))
			current, since = strings.Trim(banner, "[]* "), time.Now()
		}
	}
	require.NoError(t, lines.Err())
	result.output = output.String()
	require.NoError(t, command.Wait(), "%s", result.output[max(0, len(result.output)-4000):])

	state := command.ProcessState
	result.wall, result.cpu = time.Since(start), state.UserTime()+state.SystemTime()
	result.peakMegabytes = float64(state.SysUsage().(*syscall.Rusage).Maxrss) * 1024 / megabyte
	return result
}
