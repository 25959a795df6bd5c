package netmanager

import (
	"maps"
	"path"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/format/conffile"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// networkdRemovesForeign reads networkd.conf. Both settings are on by default.
func networkdRemovesForeign(r hostfs.Root) bool {
	const config = "systemd/networkd.conf"
	routes, rules := true, true
	for _, file := range append([]string{r.First(hostfs.Layered(config)...)}, r.DropIns(hostfs.Layered(config+".d")...)...) {
		if file == node.NetworkdConfigFile {
			continue
		}
		for _, line := range conffile.Unit(r.Text(file)) {
			switch line.Section + "." + line.Key {
			case "Network.ManageForeignRoutes":
				routes = conffile.Switch(line.Value, routes)
			case "Network.ManageForeignRoutingPolicyRules":
				rules = conffile.Switch(line.Value, rules)
			}
		}
	}
	return routes || rules
}

// networkFiles are sorted by name. A name in a stronger directory masks the same in a weaker one.
func networkFiles(r hostfs.Root) []node.NetworkFile {
	byName := map[string]string{}
	for _, directory := range slices.Backward(hostfs.Layered("systemd/network")) {
		for _, file := range r.Glob(directory + "/*.network") {
			byName[path.Base(file)] = file
		}
	}
	delete(byName, path.Base(node.NetworkdLinksFile))

	var networks []node.NetworkFile
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		network := node.NetworkFile{Path: byName[name], Match: map[string][]string{}}
		for _, file := range append([]string{network.Path}, r.DropIns(hostfs.Layered("systemd/network/"+name+".d")...)...) {
			for _, line := range conffile.Unit(r.Text(file)) {
				patterns, inverted := strings.CutPrefix(line.Value, "!")
				switch {
				case line.Section == "Link" && line.Key == "Unmanaged":
					network.Unmanaged = conffile.Switch(line.Value, network.Unmanaged)
				case line.Section == "Match" && line.Value == "":
					delete(network.Match, line.Key)
				case line.Section == "Match":
					for pattern := range strings.FieldsSeq(patterns) {
						if pattern = conffile.Unquote(pattern); inverted {
							pattern = "!" + pattern
						}
						network.Match[line.Key] = append(network.Match[line.Key], pattern)
					}
				}
			}
		}
		// systemd-networkd passes over a file without conditions.
		if len(network.Match) > 0 {
			networks = append(networks, network)
		}
	}
	return networks
}
