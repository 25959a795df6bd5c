package running

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/live"
)

// links are the interfaces of a namespace.
type links []netlink.Link

// whole asks again when pods that come and go interrupt a listing.
func whole[T any](list func() ([]T, error)) (items []T) {
	for range 10 {
		var err error
		if items, err = list(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return items
}

func readLinks() links { return whole(netlink.LinkList) }

func (l links) names() []string {
	return lists.Map(l, func(link netlink.Link) string { return link.Attrs().Name })
}

func (l links) byIndex() map[int]*netlink.LinkAttrs {
	indexed := map[int]*netlink.LinkAttrs{}
	for _, link := range l {
		indexed[link.Attrs().Index] = link.Attrs()
	}
	return indexed
}

func isUp(link *netlink.LinkAttrs) bool { return link.Flags&net.FlagUp != 0 }

func addressOf(ip net.IP) netip.Addr {
	address, _ := netip.AddrFromSlice(ip)
	return address.Unmap()
}

func prefixOf(network *net.IPNet) netip.Prefix {
	if network == nil {
		return netip.Prefix{}
	}
	bits, _ := network.Mask.Size()
	return netip.PrefixFrom(addressOf(network.IP), bits)
}

// addressesByLink leaves out those that are only for the link.
func addressesByLink() map[int][]netip.Prefix {
	byLink := map[int][]netip.Prefix{}
	for _, address := range whole(func() ([]netlink.Addr, error) { return netlink.AddrList(nil, netlink.FAMILY_ALL) }) {
		if prefix := prefixOf(address.IPNet); prefix.Addr().IsGlobalUnicast() {
			byLink[address.LinkIndex] = append(byLink[address.LinkIndex], prefix)
		}
	}
	return byLink
}

func mainRoutes() []netlink.Route {
	return whole(func() ([]netlink.Route, error) { return netlink.RouteList(nil, netlink.FAMILY_ALL) })
}

// readWiring reads how the plugin has joined the pods to the node, and the node to its peers.
func readWiring(v *live.View, all links) {
	row, addresses, indexed := v.Plugin.Row(), addressesByLink(), all.byIndex()
	for _, link := range all {
		switch attributes := link.Attrs(); {
		case link.Type() == "bridge" && attributes.Name == row.Pods.Interface:
			v.Bridge = live.Bridge{Name: attributes.Name, Up: isUp(attributes), Addresses: addresses[attributes.Index]}
		case catalog.Matches(row.TunnelInterfaces, attributes.Name):
			if tunnel, isTunnel := readTunnel(link, addresses[attributes.Index]); isTunnel {
				v.Tunnels = append(v.Tunnels, tunnel)
			}
		}
	}
	var blocks []netip.Prefix
	for _, route := range mainRoutes() {
		if len(route.MultiPath) > 0 {
			route.LinkIndex, route.Gw = route.MultiPath[0].LinkIndex, route.MultiPath[0].Gw
		}
		found := live.Route{To: prefixOf(route.Dst), Gateway: addressOf(route.Gw)}
		if link := indexed[route.LinkIndex]; link != nil && route.Type == unix.RTN_UNICAST {
			found.Link = link.Name
		}
		if v.Routes = append(v.Routes, found); route.Type == unix.RTN_BLACKHOLE {
			blocks = append(blocks, found.To)
		}
	}

	v.Subnets, v.PodNetworks = settings(v.Plugin.Settings, v.Plugin.SubnetKeys), settings(v.Plugin.Settings, v.Plugin.NetworkKeys)
	switch {
	case v.Plugin.BlockProgram != "":
		// The Services' network may have a blackhole route too.
		v.Subnets = lists.Where(blocks, func(block netip.Prefix) bool {
			return slices.ContainsFunc(v.Pods, func(p live.Pod) bool { return slices.ContainsFunc(p.Addresses, block.Contains) }) ||
				slices.ContainsFunc(v.Tunnels, func(t live.Tunnel) bool { return block.Contains(t.Inner) })
		})
	case len(v.Subnets) == 0:
		v.Subnets = lists.Map(v.Bridge.Addresses, netip.Prefix.Masked)
	}
	if v.Bridge.Name != "" && files.Word("/sys/class/net/"+v.Bridge.Name+"/bridge/nf_call_iptables") != "1" {
		for _, subnet := range v.Subnets {
			name := "bridge-nf-call-" + map[bool]string{false: "iptables", true: "ip6tables"}[subnet.Addr().Is6()]
			if files.Word("/proc/sys/net/bridge/"+name) != "1" {
				v.Bridge.Unfiltered = lists.Union(v.Bridge.Unfiltered, "net.bridge."+name)
			}
		}
	}
}

// settings returns the networks that these keys have in a file of KEY=VALUE lines.
func settings(file string, keys []string) (networks []netip.Prefix) {
	for line := range strings.Lines(files.Text(file)) {
		key, values, _ := strings.Cut(strings.TrimSpace(line), "=")
		for value := range strings.SplitSeq(values, ",") {
			if network, err := netip.ParsePrefix(value); err == nil && slices.Contains(keys, key) {
				networks = append(networks, network.Masked())
			}
		}
	}
	return networks
}

func readTunnel(link netlink.Link, addresses []netip.Prefix) (tunnel live.Tunnel, isTunnel bool) {
	attributes := link.Attrs()
	tunnel = live.Tunnel{Name: attributes.Name, Kind: link.Type(), Up: isUp(attributes)}
	if len(addresses) > 0 {
		tunnel.Inner = addresses[0].Addr()
	}
	switch link := link.(type) {
	case *netlink.Vxlan:
		tunnel.Port, tunnel.ID, tunnel.MAC, tunnel.Local = uint16(link.Port), link.VxlanId, attributes.HardwareAddr.String(), addressOf(link.SrcAddr)
		tunnel.Neighbours, tunnel.Remotes = map[netip.Addr]string{}, map[string]netip.Addr{}
		for _, family := range []int{netlink.FAMILY_V4, netlink.FAMILY_V6} {
			for _, n := range whole(func() ([]netlink.Neigh, error) { return netlink.NeighList(attributes.Index, family) }) {
				if n.State&(netlink.NUD_FAILED|netlink.NUD_INCOMPLETE) == 0 {
					tunnel.Neighbours[addressOf(n.IP)] = n.HardwareAddr.String()
				}
			}
		}
		for _, n := range whole(func() ([]netlink.Neigh, error) { return netlink.NeighList(attributes.Index, unix.AF_BRIDGE) }) {
			tunnel.Remotes[n.HardwareAddr.String()] = addressOf(n.IP)
		}
	case *netlink.Geneve:
		tunnel.Port = link.Dport
	case *netlink.Iptun:
		// The kernel makes tunl0 whenever its module is loaded.
		return tunnel, tunnel.Inner.IsValid() || tunnel.Up && attributes.Name != "tunl0"
	default:
		return tunnel, tunnel.Kind == catalog.WireGuard
	}
	return tunnel, true
}

// notForwarding looks at each interface by which pod traffic comes in, since the kernel asks that one alone.
func notForwarding(v *live.View, all links) (sysctls []string) {
	isOff := func(path string) bool { return files.Word("/proc/sys/"+path) == "0" }
	for _, address := range v.Addresses {
		switch {
		case address.Is6():
			if isOff("net/ipv6/conf/all/forwarding") {
				sysctls = append(sysctls, "net.ipv6.conf.all.forwarding")
			}
			continue
		case isOff("net/ipv4/ip_forward"):
			sysctls = append(sysctls, "net.ipv4.ip_forward")
			continue
		}
		inlets := append(lists.Map(v.Tunnels, func(t live.Tunnel) string { return t.Name }), v.Bridge.Name)
		for _, own := range v.Networks {
			if own.Prefix.Addr() == address {
				inlets = append(inlets, own.Link)
			}
		}
		if v.Bridge.Name == "" {
			inlets = append(inlets, lists.Map(v.Pods, func(p live.Pod) string { return p.Link })...)
		}
		for _, name := range all.names() {
			if slices.Contains(inlets, name) && isOff("net/ipv4/conf/"+name+"/forwarding") {
				sysctls = append(sysctls, "net.ipv4.conf."+strings.ReplaceAll(name, ".", "/")+".forwarding")
			}
		}
	}
	return sysctls
}
