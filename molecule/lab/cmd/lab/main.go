// Command lab keeps throwaway hosts for Molecule, make run and the benchmarks.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"kube_netprep/molecule/lab"
	"kube_netprep/molecule/lab/kube"
)

var errUsage = errors.New(`usage:
  lab up -dir DIR [-vm] [-with LAYER,...] NAME...   start hosts, and add them to DIR/inventory.yml
  lab up -dir DIR -switch [-with LAYER,...] NAME... the same on one network, whose switch is the host named switch
  lab up -dir DIR -cluster [-firewall firewalld|ufw] [-mode nftables|iptables] [-dual-stack] [-unprepared] [-may-be-broken]
                                                    start a kubeadm cluster: node1 to node3, client, outsider and switch
  lab play -dir DIR PLAYBOOK [OPTION...]            run a playbook on the cluster, with this checkout's collection
  lab works -dir DIR                                list what fails among the cluster's pods, Services and DNS
  lab mend -dir DIR                                 undo the usual faults in the cluster
  lab exec -dir DIR NAME COMMAND...                 run a command on a host, as root
  lab fingerprint -dir DIR NAME                     list what differs from the cached root
  lab reboot -dir DIR NAME
  lab down -dir DIR                                 remove all hosts`)

func main() {
	err := run(os.Args[1:])
	if exit, ok := err.(*exec.ExitError); ok { //nolint:errorlint // A wrapped one is not from lab exec.
		os.Exit(exit.ExitCode())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) == 0 {
		return errUsage
	}
	flags := flag.NewFlagSet("lab", flag.ContinueOnError)
	dir := flags.String("dir", "", "folder that records the hosts")
	vm := flags.Bool("vm", false, "start virtual machines, not namespace nodes")
	joined := flags.Bool("switch", false, "plug the nodes into one switch")
	with := flags.String("with", "", "layers or Debian packages to have installed, parted by commas")
	cluster := flags.Bool("cluster", false, "start a kubeadm cluster")
	var options kube.Options
	flags.StringVar(&options.Firewall, "firewall", "", "the cluster's firewall")
	flags.StringVar(&options.Mode, "mode", "", "kube-proxy's mode")
	flags.BoolVar(&options.DualStack, "dual-stack", false, "give the cluster IPv6 too")
	flags.BoolVar(&options.Unprepared, "unprepared", false, "install the cluster without the module")
	flags.BoolVar(&options.MayBeBroken, "may-be-broken", false, "do not wait until the cluster works")
	if flags.Parse(args[1:]) != nil || *dir == "" {
		return errUsage
	}
	hosts, words := fleet(*dir), flags.Args()
	if *with != "" {
		options.Layers = strings.FieldsFunc(*with, func(r rune) bool { return r == ',' })
	}

	switch verb := args[0]; {
	case verb == "up" && *cluster && len(words) == 0:
		return hosts.upCluster(options)
	case verb == "play" && len(words) > 0:
		return hosts.play(words[0], words[1:])
	case (verb == "works" || verb == "mend") && len(words) == 0:
		return hosts.works(verb == "mend")
	case verb == "up" && len(words) > 0 && (!*vm || !*joined):
		return hosts.up(lab.Config{Layers: options.Layers, VM: *vm, Detached: true}, *joined, words)
	case verb == "down" && len(words) == 0:
		return kube.Down(*dir)
	case verb == "exec" && len(words) > 1:
		return hosts.on(words[0], func(m *lab.Machine) error {
			cmd := m.Command(words[1:]...)
			cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
			return cmd.Run()
		})
	case verb == "fingerprint" && len(words) == 1:
		return hosts.on(words[0], func(m *lab.Machine) error {
			fingerprint, err := m.Fingerprint()
			fmt.Print(fingerprint)
			return err
		})
	case verb == "reboot" && len(words) == 1:
		return hosts.on(words[0], func(m *lab.Machine) error {
			return errors.Join(m.Reboot(), m.Save(hosts.record(m.Name)), hosts.writeInventory())
		})
	}
	return errUsage
}

// fleet is a folder with a record of each host, and their inventory.
type fleet string

func (f fleet) record(name string) string { return filepath.Join(string(f), name+".host") }

func (f fleet) inventory() string { return filepath.Join(string(f), "inventory.yml") }

var hostName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9.-]*$`)

func (f fleet) up(config lab.Config, joined bool, names []string) (err error) {
	if err := os.MkdirAll(string(f), 0o755); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.writeInventory()) }()
	for _, config.Name = range names {
		if !hostName.MatchString(config.Name) {
			return fmt.Errorf("%q is no host name: use letters, digits, dots and dashes", config.Name)
		}
		if _, err := os.Stat(f.record(config.Name)); err == nil {
			return fmt.Errorf("%s is up already: run lab down -dir %s", config.Name, f)
		}
		if joined {
			if config.Uplink, err = f.freePort(); err != nil {
				return err
			}
		}
		m, err := lab.Start(config)
		if err != nil {
			return err
		}
		if err := m.Save(f.record(m.Name)); err != nil {
			return errors.Join(err, m.Stop())
		}
	}
	return nil
}

// switchName is that of the fleet's switch, which is left out of the inventory.
const switchName = "switch"

// freePort starts the switch when it is first needed.
func (f fleet) freePort() (lab.Uplink, error) {
	hub, err := lab.Load(f.record(switchName))
	if errors.Is(err, os.ErrNotExist) {
		if hub, err = lab.StartSwitch(true); err == nil {
			err = hub.Save(f.record(switchName))
		}
	}
	if err != nil {
		return lab.Uplink{}, err
	}
	machines, err := f.machines()
	return lab.SwitchPort(hub, len(machines)), err
}

func (f fleet) on(name string, do func(*lab.Machine) error) error {
	m, err := lab.Load(f.record(name))
	if err != nil {
		return err
	}
	if !m.Alive() {
		return fmt.Errorf("%s has ended: run lab down -dir %s", name, f)
	}
	return do(m)
}

func (f fleet) machines() ([]*lab.Machine, error) {
	records, err := filepath.Glob(f.record("*"))
	machines := make([]*lab.Machine, len(records))
	for i := 0; i < len(records) && err == nil; i++ {
		machines[i], err = lab.Load(records[i])
	}
	return machines, err
}

func (f fleet) writeInventory() error {
	machines, err := f.machines()
	if err != nil {
		return err
	}
	hosts := slices.DeleteFunc(machines, func(m *lab.Machine) bool { return m.Name == switchName })
	return lab.WriteInventory(f.inventory(), hosts...)
}
