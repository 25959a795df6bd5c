// Package lab makes throwaway Debian hosts for tests: namespace nodes, which start at once and share
// this machine's kernel, and virtual machines, which load modules and reboot. Both need root.
package lab

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

const (
	// ModulePath is where a host keeps the module under test.
	ModulePath = scratchDir + "/kube_netprep"
	// User logs in over SSH and may use sudo without a password.
	User = "ops"
	// RootPassword is what su asks for.
	RootPassword = "lab"

	// scratchDir holds what the lab itself puts on a host. Fingerprints leave it out.
	scratchDir = "/opt/lab"
	hostPath   = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

// RepoRoot is the nearest folder above the working one that holds go.mod.
var RepoRoot = sync.OnceValues(func() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the working folder is outside the repository")
})

// script runs one of the repository's scripts and returns what it prints.
func script(name string, args ...string) (string, error) {
	root, err := RepoRoot()
	if err != nil {
		return "", err
	}
	out, err := output(exec.Command(filepath.Join(root, "scripts", name), args...))
	return strings.TrimSpace(out), err
}

// output returns a command's standard output. Its error carries both streams.
func output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := runLimited(cmd); err != nil {
		return stdout.String(), fmt.Errorf("%s: %w\n%s%s", filepath.Base(cmd.Path), err, tail(stdout.String()), tail(stderr.String()))
	}
	return stdout.String(), nil
}

// runLimited is Run with a limit that only a command which hangs will reach.
func runLimited(cmd *exec.Cmd) error {
	const limit = 15 * time.Minute
	// A program that the command has left running may hold its output open.
	cmd.WaitDelay = Patience
	if err := cmd.Start(); err != nil {
		return err
	}
	timer := time.AfterFunc(limit, func() { _ = cmd.Process.Kill() })
	err := cmd.Wait()
	if !timer.Stop() {
		return fmt.Errorf("it did not end within %v", limit)
	}
	return err
}

func tail(text string) string {
	const limit = 6000
	return text[max(0, len(text)-limit):]
}

// Quote makes words safe to put in a shell script.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}
