package catalog

import (
	"cmp"
	"strconv"

	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// The values of network_tunnels.
const (
	VXLAN     = "vxlan"
	Geneve    = "geneve"
	IPIP      = "ipip"
	WireGuard = "wireguard"
	IPsec     = "ipsec"
)

// Tunnel is one way to wrap pod traffic.
type Tunnel struct {
	Kind                 string
	Modules, IPv6Modules []string
	Optional             []Optional
	Protocol             node.Protocol
	// Ports are the standard ones. Movable says that network_tunnel_port replaces them.
	Ports   string
	Movable bool
	// The overheads are in bytes, by the IP stack that carries the tunnel.
	OverheadIPv4, OverheadIPv6 int
}

// aesGCM is the usual cipher of IPsec. Which of its parts are modules differs from kernel to kernel.
var aesGCM = []Optional{{Module: "gcm"}, {Module: "ghash_generic"}, {Module: "seqiv"}}

// Tunnels are all that network_tunnels can name. IPsec's overhead is that of AES-GCM in tunnel mode, with the most padding.
var Tunnels = []Tunnel{
	{Kind: VXLAN, Modules: names("vxlan"), Protocol: node.UDP, Ports: "4789", Movable: true, OverheadIPv4: 50, OverheadIPv6: 70},
	{Kind: Geneve, Modules: names("geneve"), Protocol: node.UDP, Ports: "6081", Movable: true, OverheadIPv4: 50, OverheadIPv6: 70},
	{Kind: IPIP, Modules: names("ipip"), Protocol: node.IPInIP, OverheadIPv4: 20, OverheadIPv6: 40},
	{Kind: WireGuard, Modules: names("wireguard"), Protocol: node.UDP, Ports: "51820-51821", OverheadIPv4: 60, OverheadIPv6: 80},
	{Kind: IPsec, Modules: names("xfrm_user esp4"), IPv6Modules: names("esp6"), Optional: aesGCM, Protocol: node.ESP, OverheadIPv4: 57, OverheadIPv6: 77},
}

// TunnelsOf returns the tunnels that the options name, on the ports that this plugin and installer give them.
func (c Cluster) TunnelsOf(plugin Component) []Tunnel {
	return lists.Map(c.Tunnels, func(kind string) Tunnel {
		tunnel, _ := lists.Find(Tunnels, func(t Tunnel) bool { return t.Kind == kind })
		tunnel.Ports = cmp.Or(plugin.TunnelPorts[kind], tunnel.Ports)
		tunnel.OverheadIPv4 += plugin.Overheads[kind]
		tunnel.OverheadIPv6 += plugin.Overheads[kind]
		if kind == VXLAN {
			tunnel.Ports = cmp.Or(InstallerNamed(c.Installer).VXLANPorts[plugin.Name], tunnel.Ports)
		}
		if tunnel.Movable && c.TunnelPort != 0 {
			tunnel.Ports = strconv.Itoa(int(c.TunnelPort))
		}
		return tunnel
	})
}
