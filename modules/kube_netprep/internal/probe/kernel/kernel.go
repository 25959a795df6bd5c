// Package kernel is the packet test. In a throwaway network namespace it uses each planned module once, builds a Service
// as the datapath would, and connects to it.
//
// The kernel loads a module as soon as one of its features is asked for, so every step is tied to a planned module.
package kernel

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/nfnl"
	"kube_netprep/modules/kube_netprep/internal/host/netns"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// ErrNoNamespace says that the test could not begin.
var ErrNoNamespace = netns.ErrUnavailable

// StepError names the step that the kernel refused.
type StepError struct {
	// Step reads as an order, such as "create a vxlan link".
	Step string
	// Module provides what the step uses; it is empty when no single module does.
	Module string
	Err    error
}

func (e *StepError) Error() string {
	if e.Module == "" {
		return fmt.Sprintf("could not %s: %v", e.Step, e.Err)
	}
	return fmt.Sprintf("could not %s (module %s): %v", e.Step, e.Module, e.Err)
}

func (e *StepError) Unwrap() error { return e.Err }

// Run returns nil, an error that wraps ErrNoNamespace, or a *StepError. A panic in the test reaches the caller.
func Run(p node.Probe) error { return run(p, nil) }

// run calls before, if there is one, inside the namespace ahead of each step.
func run(p node.Probe, before func(step, module string)) error {
	t := &trial{Probe: p, before: before, filtersBridges: exists("/proc/sys/net/bridge") || exists("/sys/module/br_netfilter")}
	return netns.Run(func() error {
		defer t.close()
		t.prepareNamespace()
		t.tryLinks()
		t.tryConntrack()
		t.tryNFT()
		t.trySets()
		t.tryIPTables()
		t.tryIPVS()
		for _, s := range t.stacks() {
			t.serve(s)
		}
		return t.err
	})
}

// trial is one run of the test. All its methods run on the namespace's thread.
type trial struct {
	node.Probe
	before func(step, module string)
	// filtersBridges is seen outside, because before Linux 5.3 only the first namespace has the settings.
	filtersBridges bool

	socket   *nfnl.Conn
	nft      *nftables.Conn
	iptables backend
	sets     []string
	chains   []string
	err      error
}

// do runs a step, unless an earlier one failed.
func (t *trial) do(step, module string, work func() error) {
	if t.err != nil {
		return
	}
	if t.before != nil {
		t.before(step, module)
	}
	if err := work(); err != nil {
		t.err = &StepError{Step: step, Module: module, Err: rootCause(err)}
	}
}

// try runs a step only if its module is planned.
func (t *trial) try(step, module string, work func() error) {
	if t.has(module) {
		t.do(step, module, work)
	}
}

func (t *trial) has(module string) bool { return slices.Contains(t.Modules, module) }

// planned returns the first that is planned of the names that a module has had, or else the first of them.
func (t *trial) planned(names ...string) string { return names[max(slices.IndexFunc(names, t.has), 0)] }

// ask sends a request to a netfilter subsystem.
func (t *trial) ask(request nfnl.Message) error {
	return t.withSocket(func(socket *nfnl.Conn) error {
		_, err := socket.Ask(request)
		return err
	})
}

func (t *trial) withSocket(use func(*nfnl.Conn) error) (err error) {
	if t.socket == nil {
		if t.socket, err = nfnl.Open(); err != nil {
			return err
		}
	}
	return use(t.socket)
}

func (t *trial) close() {
	if t.socket != nil {
		t.socket.Close()
	}
	if t.nft != nil {
		_ = t.nft.CloseLasting()
	}
}

// rootCause drops the libraries' words around the kernel's answer.
func rootCause(err error) error {
	var errno unix.Errno
	if errors.As(err, &errno) {
		return errno
	}
	return err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
