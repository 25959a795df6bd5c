package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"testing"

	"kube_netprep/molecule/lab/kube"
)

// console lets this command use what was written for tests.
type console struct {
	testing.TB
	scratch string
	err     error
}

func (*console) Helper()      {}
func (*console) Name() string { return "lab" }
func (*console) FailNow()     { runtime.Goexit() }

func (c *console) Errorf(format string, args ...any) {
	c.err = errors.Join(c.err, fmt.Errorf(format, args...))
}

func (c *console) Skip(...any) {
	c.Errorf("a cluster needs root")
	c.FailNow()
}

func (c *console) TempDir() string {
	dir, err := os.MkdirTemp(c.scratch, "")
	if err != nil {
		c.Errorf("%w", err)
		c.FailNow()
	}
	return dir
}

func asTest(do func(t testing.TB) error) error {
	scratch, err := os.MkdirTemp("", "kube_netprep-lab-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	t, ended := &console{scratch: scratch}, make(chan struct{})
	go func() {
		defer close(ended)
		err = do(t)
	}()
	<-ended
	if t.err != nil {
		return t.err
	}
	return err
}

func (f fleet) upCluster(options kube.Options) error {
	if machines, _ := f.machines(); len(machines) > 0 {
		return fmt.Errorf("hosts are up already: run lab down -dir %s", f)
	}
	if err := os.MkdirAll(string(f), 0o755); err != nil {
		return err
	}
	return asTest(func(t testing.TB) error {
		kube.Up(t, string(f), options, true)
		return nil
	})
}

func (f fleet) play(playbook string, args []string) error {
	return asTest(func(t testing.TB) error {
		cmd := kube.Attach(t, string(f)).PlaybookCommand(context.Background(), playbook, args...)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		return cmd.Run()
	})
}

func (f fleet) works(mend bool) error {
	return asTest(func(t testing.TB) (err error) {
		c := kube.Attach(t, string(f))
		if mend {
			c.Mend()
		}
		for _, failure := range c.Failures() {
			err = errors.Join(err, errors.New(failure))
		}
		return err
	})
}
