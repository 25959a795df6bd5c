package run

import (
	"slices"
	"syscall"

	"kube_netprep/modules/kube_netprep/internal/engine"
	"kube_netprep/modules/kube_netprep/internal/host/firewalld"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/host/kubelet"
	"kube_netprep/modules/kube_netprep/internal/host/kubernetes"
	"kube_netprep/modules/kube_netprep/internal/host/netmanager"
	"kube_netprep/modules/kube_netprep/internal/host/network"
	"kube_netprep/modules/kube_netprep/internal/host/nftservice"
	"kube_netprep/modules/kube_netprep/internal/host/nodeports"
	"kube_netprep/modules/kube_netprep/internal/host/process"
	"kube_netprep/modules/kube_netprep/internal/host/systemd"
	"kube_netprep/modules/kube_netprep/internal/host/ufw"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/step"
)

// findProcesses looks once for Kubernetes and for the other managers of the network.
func findProcesses() []node.Process {
	return process.Find(hostfs.Host, slices.Concat(kubernetes.Programs, netmanager.Programs, []string{firewalld.Program, kubelet.Resolved, kubernetes.Etcd})...)
}

// observeNeighbours describes the other managers of the network. An image has no processes and an empty kernel.
func observeNeighbours(image bool, processes []node.Process, kernel node.Netfilter) node.Neighbours {
	root := hostfs.Host
	neighbours := node.Neighbours{
		Systemd: image || systemd.IsInit(root), RulesetFlush: nftservice.Observe(root), Guard: nodeports.Observe(root, kernel, !image),
	}
	zones := firewalld.Observe(root, process.Runs(processes, firewalld.Program), process.Runs(processes, node.NetworkManagerName))
	for _, firewall := range []*node.HostFirewall{zones, ufw.Observe(root, kernel)} {
		if firewall != nil {
			neighbours.Firewalls = append(neighbours.Firewalls, *firewall)
		}
	}
	neighbours.EarlierIPSets = zones != nil && firewalld.HasEarlierIPSets(root)
	neighbours.NetworkManager, neighbours.Networkd = netmanager.Observe(root, processes)
	return neighbours
}

// observeDependents looks for whoever would miss an opening.
func observeDependents(facts *node.Facts) {
	peers, err := network.Peers()
	if err != nil && facts.Network.Unreadable == "" {
		facts.Network.Unreadable = err.Error()
	}
	listeners, callers := process.Served(hostfs.Host)
	facts.Dependents = node.Dependents{Peers: append(peers, callers...), Listeners: listeners}
}

// changeFirewalls hands each firewall all of its steps at once, so that they succeed or fail together.
func changeFirewalls(steps []step.Step) (outcomes []engine.Outcome) {
	subject := func(s step.Step) string {
		switch s := s.(type) {
		case step.FirewallRule:
			return s.Firewall
		case step.ReloadFirewall:
			return s.Firewall
		}
		return node.GuardFile
	}
	for _, batch := range lists.GroupBy(steps, subject) {
		var err error
		switch subject(batch[0]) {
		case node.Firewalld:
			err = firewalld.Apply(changeOf(batch))
		case node.UFW:
			err = ufw.Apply(changeOf(batch))
		default:
			err = changeGuard(batch[0].(step.GuardNodePorts))
		}
		outcomes = append(outcomes, slices.Repeat([]engine.Outcome{outcomeOf(err)}, len(batch))...)
	}
	return outcomes
}

func changeOf(steps []step.Step) (change node.FirewallChange) {
	for _, s := range steps {
		switch s := s.(type) {
		case step.ReloadFirewall:
			change.Live, change.Reload = s.Live, true
		case step.FirewallRule:
			if change.Live = s.Live; s.Remove {
				change.Remove = append(change.Remove, s.Opening)
			} else {
				change.Add = append(change.Add, s.Opening)
			}
		}
	}
	return change
}

func changeGuard(s step.GuardNodePorts) error {
	if s.After == nil {
		return nodeports.Remove(s.Live)
	}
	return nodeports.Set(*s.After, s.Live)
}

func reloadDaemon(s step.ReloadDaemon) engine.Outcome {
	if s.PID != 0 {
		// A service manager takes a gentler signal for a wish to stop, and may not start the daemon again.
		return outcomeOf(syscall.Kill(s.PID, syscall.SIGKILL))
	}
	return outcomeOf(netmanager.Reload(s.Name))
}
