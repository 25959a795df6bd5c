// Package plugin finds the files that network plugins leave on a host, and removes them and their routes.
package plugin

import (
	"errors"
	"os"
	"strings"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/format/conffile"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// Observe lists the files of every plugin that the catalog knows.
func Observe(r hostfs.Root) (found node.PluginFiles) {
	for _, traces := range catalog.PluginTraces {
		for _, pattern := range traces.Files() {
			found.Paths = append(found.Paths, r.Glob(pattern)...)
		}
		for _, key := range traces.NetworkKeys {
			for text := range strings.SplitSeq(conffile.Variables(r.Text(traces.Subnets))[key], ",") {
				if network := node.ParseNetwork(text); network.IsValid() {
					found.Networks = append(found.Networks, network)
				}
			}
		}
	}
	return found
}

// RemovePath removes a file, or a directory with all that is in it. It follows no link.
func RemovePath(path string) error { return os.RemoveAll(path) }

// RemoveRoute takes a route that is already gone for a success.
func RemoveRoute(route node.TableRoute) error {
	kind := unix.RTN_BLACKHOLE
	if route.Kind == node.Unicast {
		kind = unix.RTN_UNICAST
	}
	err := netlink.RouteDel(&netlink.Route{
		Dst: netipx.PrefixIPNet(route.Destination), Table: int(route.Table), Priority: int(route.Metric),
		Protocol: netlink.RouteProtocol(route.Protocol), Type: kind, Scope: netlink.SCOPE_NOWHERE,
	})
	if errors.Is(err, unix.ESRCH) {
		return nil
	}
	return err
}
