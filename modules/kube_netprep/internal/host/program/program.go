// Package program runs the short commands of a host's firewall, and starts this binary's background processes.
package program

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
)

const timeLimit = 2 * time.Minute

// Find returns the path of an administrator's program, which need not be on PATH, or the empty string.
func Find(name string) string {
	return hostfs.Host.First("/usr/local/sbin/"+name, "/usr/sbin/"+name, "/sbin/"+name, "/usr/bin/"+name, "/bin/"+name)
}

// Run feeds input to a program and returns what it prints. The error holds its complaint.
func Run(input, name string, arguments ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeLimit)
	defer cancel()
	var complaint strings.Builder
	cmd := exec.CommandContext(ctx, cmp.Or(Find(name), name), arguments...)
	cmd.Env = append(os.Environ(), "LC_ALL=C", "LANGUAGE=")
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay = strings.NewReader(input), &complaint, time.Second
	output, err := cmd.Output()
	if err != nil {
		said := strings.Join(strings.Fields(cmp.Or(complaint.String(), string(output))), " ")
		return "", fmt.Errorf("%s: %s (%w)", name, said, cmp.Or(ctx.Err(), err))
	}
	return string(output), nil
}
