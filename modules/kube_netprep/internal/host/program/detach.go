package program

import (
	"encoding/json"
	"os/exec"
	"strings"
	"syscall"
)

// Detach starts this binary again with one flag, in a session that outlives the task. It feeds the new process input,
// and decodes the first JSON value that it prints into answer.
func Detach(flag, input string, answer any) error {
	// The link in /proc works even after Ansible has removed the upload.
	cmd := exec.Command("/proc/self/exe", flag)
	cmd.Args[0], cmd.Dir, cmd.Env, cmd.Stdin = "kube_netprep", "/", []string{}, strings.NewReader(input)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	said, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	return json.NewDecoder(said).Decode(answer)
}
