// Package netmanager plans the drop-ins that keep NetworkManager and systemd-networkd away from a plugin's interfaces
// and routes. The same drop-ins are the printed fix and the changes of manage_network_manager. It touches no machine.
package netmanager

import (
	"path"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/profile"
	"kube_netprep/modules/kube_netprep/internal/resource"
	"kube_netprep/modules/kube_netprep/internal/resource/files"
	"kube_netprep/modules/kube_netprep/internal/step"
	"kube_netprep/modules/kube_netprep/internal/words"
)

const notice = "# Written by kube_netprep for Kubernetes. Its next run undoes any change that is made here.\n"

// conflict is something that a daemon would do to the cluster, with the drop-in that prevents it.
type conflict struct {
	daemon, subject, message string
	running                  bool
	// file is ours, and pasted is where a printed fix puts the same content.
	file, pasted string
	// interfaces are those that the content names.
	interfaces []string
	content    func(name string, interfaces []string) string
	// reload is the command that makes a running daemon read the drop-in. It is empty when the next start is soon enough.
	reload string
}

// Wanted returns the drop-ins that manage_network_manager asks for. Without that option it returns findings instead.
func Wanted(needs *profile.Profile, facts *node.Facts) (wanted []files.File, findings []node.Finding) {
	if needs.Options.Resets() {
		return nil, nil
	}
	for _, c := range conflicts(needs, facts) {
		written := interfacesIn(facts.Files[c.file].Content)
		switch {
		case needs.Options.ManageNetworkManager:
			if !needs.Retire {
				c.interfaces = lists.Union(written, c.interfaces...)
			}
			wanted = append(wanted, files.File{Path: c.file, Content: notice + c.content("kube_netprep", c.interfaces)})
		case !needs.Retire && facts.Files[c.file].Exists && len(lists.Union(written, c.interfaces...)) == len(written):
			// A node in use keeps the drop-in of an earlier run.
		case c.running || facts.Neighbours.Systemd:
			commands := []string{step.PutFile{Path: c.pasted, After: new(c.content(strings.TrimSuffix(path.Base(c.pasted), ".conf"), c.interfaces))}.Command()}
			if c.running && c.reload != "" {
				commands = append(commands, c.reload)
			}
			findings = append(findings, finding.New(finding.NetworkManagerConflict, c.subject, c.message, "set manage_network_manager: true, or run: "+words.Script(commands...)))
		}
	}
	return wanted, findings
}

// The commands that reload each daemon.
const (
	reloadNetworkManager = "nmcli general reload conf"
	reloadNetworkd       = "networkctl reload"
)

func conflicts(needs *profile.Profile, facts *node.Facts) []conflict {
	var found []conflict
	if manager := facts.Neighbours.NetworkManager; manager != nil {
		taken, owners := takenInterfaces(needs, func(name string) bool {
			return !slices.ContainsFunc(manager.Unmanaged, func(pattern string) bool { return matches(pattern, name) })
		})
		if len(taken) > 0 {
			found = append(found, conflict{
				daemon: node.NetworkManagerName, subject: node.NetworkManagerName, running: manager.Running, reload: reloadNetworkManager,
				message: "NetworkManager would manage " + words.And(taken) + ", which " + words.WhoNeeds(owners) + " left alone.",
				file:    node.NetworkManagerFile, pasted: "/etc/NetworkManager/conf.d/" + pastedName(taken) + ".conf",
				interfaces: taken, content: unmanagedDevices,
			})
		}
	}
	if networkd := facts.Neighbours.Networkd; networkd != nil {
		found = append(found, networkdConflicts(needs, facts, networkd)...)
	}
	return found
}

// takenInterfaces returns the components' interfaces that a daemon would take, and whose they are.
func takenInterfaces(needs *profile.Profile, isTaken func(name string) bool) (taken, owners []string) {
	for _, row := range needs.Components {
		if names := lists.Where(row.Interfaces, isTaken); len(names) > 0 {
			taken, owners = lists.Union(taken, names...), lists.Union(owners, row.Name)
		}
	}
	return taken, owners
}

// pastedName goes by the first interface that is still taken, so that a later fix never replaces the file of an earlier one.
func pastedName(taken []string) string { return "kubernetes-" + strings.TrimRight(taken[0], "*") }

// unmanagedDevices is a section of its own, which a later file cannot replace as it can unmanaged-devices.
func unmanagedDevices(name string, interfaces []string) string {
	return "[device-" + name + "]\nmatch-device=interface-name:" + strings.Join(interfaces, ";interface-name:") + "\nmanaged=0\n"
}

// interfacesIn reads the interfaces back from one of our drop-ins.
func interfacesIn(content string) []string {
	for line := range strings.Lines(content) {
		if key, value, _ := strings.Cut(line, "="); key == "match-device" || key == "Name" {
			return strings.Fields(strings.NewReplacer("interface-name:", "", ";", " ").Replace(value))
		}
	}
	return nil
}

// Reloads makes each running daemon read the drop-in that the files' plan changes. The record holds that a reload is
// due, so a run that is cut off between the two leaves it to the next.
func Reloads(facts *node.Facts, written resource.Plan) (plan resource.Plan) {
	manager, networkd := facts.Neighbours.NetworkManager, facts.Neighbours.Networkd
	for _, d := range []struct {
		file    string
		reload  step.ReloadDaemon
		running bool
	}{
		{node.NetworkManagerFile, step.ReloadDaemon{Name: node.NetworkManagerName, ByHand: reloadNetworkManager}, manager != nil && manager.Running},
		{node.NetworkdLinksFile, step.ReloadDaemon{Name: node.NetworkdName, ByHand: reloadNetworkd}, networkd != nil && networkd.Running},
	} {
		changes := slices.ContainsFunc(written.Steps, func(s step.Step) bool { return s.Action().Name == d.file })
		recorded := facts.Record.Owned.Find(node.KindFile, d.file)
		if !d.running || !changes && (recorded == nil || !recorded.Pending && facts.Files[d.file].Exists) {
			continue
		}
		due := node.Owned{Kind: node.KindFile, Name: d.file, Pending: true}
		plan.Ahead = append(plan.Ahead, due)
		failure, failed := facts.Failures.Of(node.KindReload, d.reload.Name)
		if !failed {
			plan.Steps = append(plan.Steps, d.reload)
			continue
		}
		plan.Owned = append(plan.Owned, due)
		plan.Findings = append(plan.Findings, finding.New(finding.NetworkManagerConflict, d.reload.Name,
			d.reload.Name+" has not read "+d.file+" yet, because it could not be reloaded: "+failure.Reason+".", d.reload.ByHand))
	}
	return plan
}
