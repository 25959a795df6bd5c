package netmanager

import (
	"path"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/profile"
	"kube_netprep/modules/kube_netprep/internal/words"
)

func networkdConflicts(needs *profile.Profile, facts *node.Facts, networkd *node.Networkd) []conflict {
	var found []conflict
	owner, ownsRoutes := lists.Find(needs.Components, func(row catalog.Component) bool { return row.OwnsRoutes })
	if ownsRoutes && networkd.RemovesForeign {
		found = append(found, conflict{
			daemon: node.NetworkdName, subject: node.NetworkdName, running: networkd.Running,
			message: "systemd-networkd removes " + owner.Name + "'s routes and rules whenever it restarts.",
			file:    node.NetworkdConfigFile, pasted: "/etc/systemd/networkd.conf.d/zz-kubernetes.conf",
			content: func(string, []string) string {
				return "[Network]\nManageForeignRoutes=no\nManageForeignRoutingPolicyRules=no\n"
			},
		})
	}

	var takers []string
	pods := podInterfaces(needs.Plugin.Pods)
	// In a container the host's own uplink can have the name of a pod's interface. It must stay managed.
	isUplink := func(name string) bool {
		return slices.ContainsFunc(facts.Network.Uplinks, func(uplink string) bool { return matches(name, uplink) })
	}
	isTaken := func(name string) bool {
		file := taker(networkd.Networks, name, name == pods)
		if file == "" || isUplink(name) {
			return false
		}
		takers = lists.Union(takers, file)
		return true
	}
	taken, owners := takenInterfaces(needs, isTaken)
	if pods != "" && isTaken(pods) {
		taken, owners = lists.Union(taken, pods), lists.Union(owners, needs.Plugin.Name)
	}
	if len(taken) == 0 {
		return found
	}
	// A match by type or driver is certain only for a pod's veth, but it takes tunnels and dummy interfaces too.
	others, _ := takenInterfaces(needs, func(name string) bool { return !isUplink(name) })
	return append(found, conflict{
		daemon: node.NetworkdName, subject: takers[0], running: networkd.Running, reload: reloadNetworkd,
		message: "the [Match] section of " + words.And(takers) + " also matches " + words.And(taken) + ", which " + words.WhoNeeds(owners) +
			" left alone. systemd-networkd would configure these interfaces, and cut pods off when it restarts.",
		file: node.NetworkdLinksFile, pasted: "/etc/systemd/network/00-00-" + pastedName(taken) + ".network", interfaces: lists.Union(taken, others...),
		content: func(_ string, interfaces []string) string {
			return "[Match]\nName=" + strings.Join(interfaces, " ") + "\n\n[Link]\nUnmanaged=yes\n"
		},
	})
}

// podInterfaces is the pattern for the host's end of each pod's veth, or the empty string.
func podInterfaces(pods catalog.Pods) string {
	switch {
	case pods.Interface == "":
		return ""
	case pods.Bridged:
		return "veth*"
	}
	return pods.Interface + "*"
}

// taker returns the .network file that would configure an interface, or the empty string. The pattern's star stands
// for the random ending of a name. What kind of device an interface is, is known only of a pod's veth.
func taker(networks []node.NetworkFile, pattern string, isVeth bool) string {
	properties := map[string]string{"Name": strings.Replace(pattern, "*", "0a1b2c3d", 1)}
	if isVeth {
		properties["Type"], properties["Kind"], properties["Driver"] = "ether", "veth", "veth"
	}
	for _, network := range networks {
		switch may, must := matchesFile(network, properties); {
		case may && network.Unmanaged:
			return ""
		case must:
			return network.Path
		}
	}
	return ""
}

// hardwareKeys are conditions that name one device, and so never one of a plugin's.
var hardwareKeys = []string{"MACAddress", "PermanentMACAddress", "Path", "WLANInterfaceType", "SSID", "BSSID"}

func matchesFile(network node.NetworkFile, properties map[string]string) (may, must bool) {
	must = true
	for key, patterns := range network.Match {
		value, isKnown := properties[key]
		switch {
		case !isKnown && !slices.Contains(hardwareKeys, key):
			must = false
		case !matchesList(patterns, value):
			return false, false
		}
	}
	return true, must
}

// matchesList follows systemd: no inverted pattern may match, and one of the others must, if there are any.
func matchesList(patterns []string, value string) bool {
	found, wanted := false, false
	for _, pattern := range patterns {
		pattern, inverted := strings.CutPrefix(pattern, "!")
		matched := value != "" && matches(strings.ReplaceAll(pattern, "[!", "[^"), value)
		if matched && inverted {
			return false
		}
		found, wanted = found || matched, wanted || !inverted
	}
	return found || !wanted
}

// matches takes a star in the name as a letter, so only a pattern that is as wide as one of ours matches it.
func matches(pattern, name string) bool {
	matched, _ := path.Match(pattern, name)
	return matched
}
