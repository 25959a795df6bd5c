package kmod

import (
	"context"
	"os/exec"
	"slices"
	"strings"
	"time"

	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// loadTimeout ends an install command or a module that hangs.
const loadTimeout = 2 * time.Minute

// programFolders may not be on the PATH of an Ansible task. The last is NixOS's.
var programFolders = []string{"/usr/sbin", "/sbin", "/usr/bin", "/bin", "/usr/local/sbin", "/run/current-system/sw/bin"}

// denials are how modprobe words a lock, lockdown or a refused signature.
var denials = []string{"Operation not permitted", "Key was rejected by service", "Required key not available"}

// noInterfaces holds the parameters without which a module makes interfaces as it loads.
var noInterfaces = map[string]string{"dummy": "numdummies=0", "ifb": "numifbs=0"}

// Load loads modules with the host's modprobe, and returns those that are not in the kernel afterwards.
func Load(names []string) map[string]node.Failure {
	names = underscoreAll(names)
	complaints := map[string]string{}
	// A parameter cannot be given in a batch.
	var batch []string
	for _, name := range names {
		if parameter := noInterfaces[name]; parameter != "" {
			complaints[name] = modprobe("--", name, parameter)
		} else {
			batch = append(batch, name)
		}
	}
	if len(batch) > 0 {
		output := modprobe(append([]string{"-a", "--"}, batch...)...)
		for _, name := range batch {
			complaints[name] = output
		}
	}

	failures := map[string]node.Failure{}
	root := hostfs.Host
	for name, module := range observeKernel(root, runningRelease(), observeRunning(root), readRules(root, ""), names).Modules {
		if module.State != node.Loaded && module.State != node.Builtin {
			failures[name] = explain(name, complaints[name])
		}
	}
	return failures
}

// modprobe returns its complaints. Its exit status says nothing: it is 0 after "install m /bin/true".
func modprobe(arguments ...string) string {
	program := findModprobe(hostfs.Host)
	if program == "" {
		return "modprobe is not installed"
	}
	ctx, cancel := context.WithTimeout(context.Background(), loadTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, program, arguments...)
	command.Env = []string{"LC_ALL=C", "PATH=" + strings.Join(programFolders, ":")}
	command.WaitDelay = time.Second
	output, err := command.CombinedOutput()
	switch {
	case ctx.Err() != nil:
		return "modprobe did not finish in " + loadTimeout.String()
	case err != nil && len(output) == 0:
		return "modprobe: " + err.Error()
	}
	return string(output)
}

func findModprobe(root hostfs.Root) string {
	var places []string
	for _, folder := range programFolders {
		places = append(places, folder+"/modprobe")
	}
	return root.First(places...)
}

// explain picks from the complaints of a batch the last that names a module, or else the last of all.
func explain(name, complaints string) node.Failure {
	lines := strings.Split(strings.TrimSpace(complaints), "\n")
	reason := lines[len(lines)-1]
	for _, line := range lines {
		if slices.Contains(strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" ':", r) }), name) {
			reason = line
		}
	}
	if reason == "" {
		reason = "modprobe reported success and did not load it"
	}
	denied := slices.ContainsFunc(denials, func(denial string) bool { return strings.Contains(reason, denial) })
	return node.Failure{Reason: reason, Denied: denied}
}
