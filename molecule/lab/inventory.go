package lab

import (
	"os"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// sshOptions reach the machine and nothing else, whatever the user's own configuration says.
func (m *Machine) sshOptions() []string {
	route := []string{"-o", "ProxyCommand=" + strings.Join(m.enter(), " ") + " /usr/sbin/sshd -i"}
	if m.VM {
		route = []string{"-o", "HostName=127.0.0.1", "-o", "Port=" + strconv.Itoa(m.Port)}
	}
	return append(route,
		"-F", "/dev/null",
		"-o", "IdentityFile="+m.Stack.sshKey(),
		"-o", "IdentitiesOnly=yes",
		"-o", "StrictHostKeyChecking=no",
		"-o", "UserKnownHostsFile=/dev/null",
		"-o", "LogLevel=ERROR",
		"-o", "KexAlgorithms=curve25519-sha256",
	)
}

// HostVars are the inventory variables with which Ansible reaches the machine over SSH as User.
func (m *Machine) HostVars() Args {
	return Args{
		"ansible_user":               User,
		"ansible_ssh_common_args":    strings.ReplaceAll(Quote(m.sshOptions()...), "'", `"`),
		"ansible_control_path":       m.path("ansible-%%r"),
		"ansible_ssh_timeout":        60,
		"ansible_python_interpreter": "/usr/bin/python3",
	}
}

// WriteInventory writes an Ansible inventory of the machines.
func WriteInventory(path string, machines ...*Machine) error {
	hosts := map[string]any{}
	for _, m := range machines {
		hosts[m.Name] = m.HostVars()
	}
	text, err := yaml.Marshal(map[string]any{"all": map[string]any{"hosts": hosts}})
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o644)
}
