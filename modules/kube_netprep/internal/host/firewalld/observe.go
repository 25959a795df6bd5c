// Package firewalld reads firewalld's configuration, compares it with the running daemon, and keeps our policies in it.
package firewalld

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	firewalldconf "kube_netprep/modules/kube_netprep/internal/firewall/firewalld"
	"kube_netprep/modules/kube_netprep/internal/format/conffile"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/host/netdb"
	"kube_netprep/modules/kube_netprep/internal/host/state"
	"kube_netprep/modules/kube_netprep/internal/host/systemd"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// Program is the name of the daemon's process.
const Program = "firewalld"

const (
	changes  = "/etc/firewalld/"
	defaults = "/usr/lib/firewalld/"
	settings = changes + "firewalld.conf"
)

// Observe returns nil when firewalld is off and holds nothing of ours. It starts no program.
func Observe(r hostfs.Root, running, networkManagerRuns bool) *node.HostFirewall {
	firewall := &node.HostFirewall{Name: node.Firewalld, Running: running, Enabled: systemd.StartsAtBoot(r, "firewalld.service")}
	files := ourFiles(r)
	var paths []string
	for _, object := range firewalldconf.Ours.Objects() {
		paths = append(paths, r.Path(object.Path()))
	}
	cutOff := slices.ContainsFunc(paths, state.HasDraft)
	switch {
	case !running && !firewall.Enabled && len(files) == 0 && !cutOff:
		return nil
	case r.Denied(settings):
		firewall.Unreadable, firewall.Denied = "only root may read "+changes, true
		return firewall
	}

	ours, exact := firewalldconf.Openings(files)
	firewall.Ours, firewall.Leftovers, firewall.Unwritable = ours, !exact || cutOff, state.WhyUnwritable(paths...)
	config, err := readConfig(r)
	if err != nil {
		firewall.Unreadable = err.Error()
		return firewall
	}
	if running {
		compareWithDaemon(firewall, &config, networkManagerRuns)
	}
	firewall.Rules = config.Rules()
	firewall.Theirs, firewall.Zones = config.Theirs(), config.ZonesInUse()
	firewall.ClosedZones, firewall.StrictForward = config.ClosedZones(), config.StrictForward()
	firewall.DeniesInEveryZone = config.DeniesInEveryZone()
	firewall.NoPolicies = !r.Exists(defaults + "policies")
	firewall.Objects = slices.Sorted(maps.Keys(config.Policies))
	for _, file := range r.List(changes + firewalldconf.Services) {
		firewall.Objects = append(firewall.Objects, strings.TrimSuffix(file, ".xml"))
	}
	firewall.ReloadFlushes = whyReloadFlushes(r, config)
	return firewall
}

func ourFiles(r hostfs.Root) map[firewalldconf.Object]string {
	files := map[firewalldconf.Object]string{}
	for _, object := range firewalldconf.Ours.Objects() {
		if r.Exists(object.Path()) {
			files[object] = r.Text(object.Path())
		}
	}
	return files
}

// readConfig fails for a broken file. firewalld then passes over that file or falls back to its defaults, by release.
func readConfig(r hostfs.Root) (config firewalldconf.Config, err error) {
	load := func(file string) firewalldconf.Element {
		element, errParse := firewalldconf.Parse(r.Text(file))
		// A broken file of our own is simply written again.
		if errParse != nil && !strings.HasPrefix(path.Base(file), string(firewalldconf.Ours)) {
			err = cmp.Or(err, fmt.Errorf("%s is not valid XML: %w", file, errParse))
		}
		return element
	}
	loadAll := func(directory string) map[string]firewalldconf.Element {
		elements := map[string]firewalldconf.Element{}
		for _, file := range slices.Concat(r.Glob(defaults+directory+"/*.xml"), r.Glob(changes+directory+"/*.xml")) {
			elements[strings.TrimSuffix(path.Base(file), ".xml")] = load(file)
		}
		return elements
	}
	services := map[string]firewalldconf.Element{}
	config = firewalldconf.Config{
		Settings: conffile.FirstValues(r.Text(settings)),
		Zones:    loadAll("zones"), Policies: loadAll("policies"), IPSets: loadAll("ipsets"),
		Service: func(name string) firewalldconf.Element {
			// Each node has a rule that names the same service.
			if _, read := services[name]; !read {
				file := "services/" + name + ".xml"
				services[name], _ = firewalldconf.Parse(r.Text(r.First(changes+file, defaults+file)))
			}
			return services[name]
		},
		Number: netdb.Of(r), Assigned: assignedZones(r), Major: majorVersion(r),
	}
	if r.Exists(changes + "direct.xml") {
		config.Direct = load(changes + "direct.xml")
	}
	return config, err
}

// source returns a file of the installed firewalld, which tells its release where no daemon can be asked.
func source(r hostfs.Root, name string) string {
	return r.Text(r.First(r.Glob("/usr/lib/python3*/*-packages/firewall/" + name)...))
}

// majorVersion takes a release that it cannot find for a current one.
func majorVersion(r hostfs.Root) int {
	const current = 2
	if match := regexp.MustCompile(`(?m)^VERSION = ['"](\d+)`).FindStringSubmatch(source(r, "config/__init__.py")); match != nil {
		major, _ := strconv.Atoi(match[1])
		return major
	}
	return current
}

func whyReloadFlushes(r hostfs.Root, config firewalldconf.Config) *node.Cause {
	const afterwards = "restart the pods that have a hostPort after each reload"
	switch {
	case config.UsesIPTables():
		return &node.Cause{
			Subject: settings, Seen: settings + " has FirewallBackend=iptables",
			Fix: "before Kubernetes runs here, or with the node drained, run: sed -i 's/^FirewallBackend=.*/FirewallBackend=nftables/' " +
				settings + " && firewall-cmd --reload",
		}
	// Distributions gave this change to several 1.x releases, so the number does not tell.
	case config.Major < 2 && !strings.Contains(source(r, "core/fw.py"), "may_skip_flush"):
		return &node.Cause{Subject: node.Firewalld, Seen: "this release of firewalld is an old one", Fix: "upgrade to firewalld 2.0 or later; until then, " + afterwards + "."}
	case len(config.Direct.Children) > 0:
		return &node.Cause{
			Subject: changes + "direct.xml", Seen: changes + "direct.xml holds direct rules",
			Fix: "replace the direct rules with policies or rich rules; until then, " + afterwards + ".",
		}
	}
	return nil
}

// assignedZones reads the zones from NetworkManager's profiles, where firewall-cmd also saves them.
func assignedZones(r hostfs.Root) []firewalldconf.Assignment {
	var assigned []firewalldconf.Assignment
	for _, directory := range hostfs.Layered("NetworkManager/system-connections") {
		for _, file := range r.Glob(directory + "/*") {
			connection := map[string]string{}
			for _, line := range conffile.INI(r.Text(file)) {
				if line.Section == "connection" {
					connection[line.Key] = line.Value
				}
			}
			assigned = append(assigned, firewalldconf.Assignment{Interface: connection["interface-name"], Zone: connection["zone"]})
		}
	}
	for _, file := range slices.Concat(r.Glob("/etc/sysconfig/network-scripts/ifcfg-*"), r.Glob("/etc/sysconfig/network/ifcfg-*")) {
		variables := conffile.Variables(r.Text(file))
		assigned = append(assigned, firewalldconf.Assignment{Interface: variables["DEVICE"], Zone: variables["ZONE"]})
	}
	return slices.DeleteFunc(assigned, func(a firewalldconf.Assignment) bool { return a.Zone == "" })
}
