// Package profile works out what a host is to become: its kube-proxy mode, and the catalog's rows that apply to it.
// It touches no machine.
package profile

import (
	"cmp"
	"net/netip"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/supply"
)

// Profile is the needs that every planner starts from. Nothing changes it once it is made.
type Profile struct {
	// Options are those given, with the plugin, its data plane and tunnels, the subnets and the node's addresses filled in.
	Options node.Options
	// Assumed lists the keys of the result's judged that nobody gave.
	Assumed   []string
	Installer catalog.Installer
	// Plugin is its row, fitted to the tunnels and the bridge setting that the options ask for.
	Plugin catalog.Component
	// Components are all the rows that apply, the plugin's among them. A reset has them too, and plans for none.
	Components []catalog.Component
	Tunnels    []node.Tunnel
	// Flows are for the host's roles. When those are not known, they are what every node needs.
	Flows []node.Flow

	// KubeletTakes is in the first IP stack. TunnelTakes has an entry for each of the node's addresses, and so has
	// TunnelAddresses, which falls back on the address that the tunnel is meant to take.
	KubeletTakes    Choice
	TunnelTakes     []TunnelChoice
	TunnelAddresses []netip.Addr

	Mode   node.Mode
	Reason string
	Modes  map[node.Mode]ModeStatus
	// Running is the mode that kube-proxy runs in, or empty.
	Running node.Mode

	// InUse says that Kubernetes runs on the host.
	InUse bool
	// Retire says that what is no longer needed may go.
	Retire bool
	// EtcdOnly marks a host that runs no kubelet and no pod, and so needs nothing but its flows.
	EtcdOnly bool

	Supply supply.Supply
}

// Make works out what the options mean on this host.
func Make(given node.Options, facts *node.Facts) *Profile {
	p := choose(given, facts.Record)
	p.Supply, p.InUse = supply.Of(given, facts), facts.Kubernetes.InUse()
	p.settleAddresses(facts)
	p.Running = runningMode(facts, p.InUse)
	p.Modes = modeStatuses(p, facts)
	p.Mode, p.Reason = chooseMode(p, facts)
	if p.Mode != node.NoProxy {
		p.Components = slices.Insert(p.Components, 1, catalog.Proxy(p.Mode, given.Scheduler))
	}
	p.allowForFollowing(facts)
	p.Flows = p.FlowsFor(given.Roles)
	// A hasty command must not strip a live node, and a mode that may still run keeps all that it has.
	p.Retire = given.Resets() || !p.InUse || given.RemoveStale && !anotherModeMayRun(p, facts)
	return p
}

// allowForFollowing prepares for both data planes when nobody has said which one the plugin takes, and its release
// decides. The rules by which the usual one admits its own traffic then count for nothing.
func (p *Profile) allowForFollowing(facts *node.Facts) {
	other, follows := lists.Find(catalog.Variants(p.Plugin.Name), func(row catalog.Component) bool {
		return row.FollowsProxy && row.Dataplane == string(p.Mode)
	})
	if !follows || p.Options.Dataplane != "" || p.Plugin.ImpliedBy != "" {
		return
	}
	other.Bridge = p.Plugin.Bridge
	p.Components = append(p.Components, other)
	onIPTables := p.InUse && slices.ContainsFunc(facts.Netfilter.Objects, func(o node.Object) bool {
		return o.Kind == node.KindChain && catalog.Matches(other.Pods.OwnRules, o.Name)
	})
	if !onIPTables {
		p.Plugin.Pods = other.Pods
	}
}

// OnAnyHost is the part of a profile that the options decide alone. It has no mode.
func OnAnyHost(given node.Options) *Profile { return choose(given, node.Record{}) }

// choose picks every row but kube-proxy's.
func choose(given node.Options, record node.Record) *Profile {
	p := &Profile{Installer: catalog.InstallerNamed(given.Installer)}
	cluster := catalog.Cluster{Options: withDefaults(given, p.Installer, record)}
	plugin, _ := cluster.PluginRow()
	if cluster.Tunnels == nil && plugin.Tunnel != "" {
		cluster.Tunnels = []string{plugin.Tunnel}
	}
	p.Options, p.Assumed = cluster.Options, assumed(cluster, plugin)

	var ofUser []catalog.Component
	if len(given.Modules) > 0 {
		ofUser = []catalog.Component{{Name: catalog.UserModules, Modules: given.Modules}}
	}
	p.EtcdOnly = slices.Equal(given.Roles, []node.Role{node.Etcd}) && !p.Installer.EtcdOnNodes
	if p.EtcdOnly {
		p.Plugin = catalog.Component{Name: plugin.Name}
		p.Components = append([]catalog.Component{catalog.Etcd}, lists.Where(cluster.AddOns(), func(row catalog.Component) bool { return row.Name == catalog.Etcd.Name })...)
		p.Components = append(p.Components, ofUser...)
		return p
	}
	tunnels := cluster.TunnelsOf(plugin)
	p.Plugin, p.Tunnels = fitted(plugin, tunnels, given.BridgeNetfilter), lists.Map(tunnels, plainTunnel)
	p.Components = slices.Concat([]catalog.Component{catalog.Kubernetes, p.Plugin}, cluster.AddOns(), plugin.Chains, []catalog.Component{catalog.Etcd}, ofUser)
	return p
}

// withDefaults takes the plugin from the record, so that a run with fewer options does not change it, and the rest from the installer.
func withDefaults(opts node.Options, installer catalog.Installer, record node.Record) node.Options {
	// What was only another installer's default says nothing of this cluster.
	wasDefault := slices.ContainsFunc(catalog.Installers, func(other catalog.Installer) bool {
		return other.Plugin == record.Plugin && other.Name != installer.Name && !installer.IsKubeadm()
	})
	if opts.Plugin == "" && !wasDefault {
		opts.Plugin, opts.Dataplane = record.Plugin, cmp.Or(opts.Dataplane, record.Dataplane)
	}
	opts.Plugin = cmp.Or(opts.Plugin, installer.Plugin)
	if opts.IPv4 && !slices.ContainsFunc(opts.PodSubnets, isIPv4) {
		opts.PodSubnets = slices.Concat(installer.PodSubnets, opts.PodSubnets)
	}
	if opts.IPv4 && !slices.ContainsFunc(opts.ServiceSubnets, isIPv4) {
		opts.ServiceSubnets = slices.Concat(installer.ServiceSubnets, opts.ServiceSubnets)
	}
	return opts
}

func isIPv4(subnet netip.Prefix) bool { return subnet.Addr().Is4() }

func assumed(cluster catalog.Cluster, plugin catalog.Component) []string {
	keys := []string{}
	for _, judged := range [][2]string{{"kube_version", "kube_version"}, {"installer", "kube_installer"}, {"plugin", "kube_network_plugin"}} {
		if !cluster.Given[judged[1]] {
			keys = append(keys, judged[0])
		}
	}
	// With one data plane there is nothing to assume.
	if len(catalog.Variants(plugin.Name)) > 1 && !cluster.Given["network_dataplane"] && plugin.ImpliedBy == "" {
		keys = append(keys, "dataplane")
	}
	return keys
}

// fitted adds the needs of its tunnels to a plugin's row, and settles whether it gets bridge netfilter.
func fitted(plugin catalog.Component, tunnels []catalog.Tunnel, bridgeNetfilter *bool) catalog.Component {
	for _, tunnel := range tunnels {
		plugin.Modules = slices.Concat(plugin.Modules, tunnel.Modules)
		plugin.IPv6Modules = slices.Concat(plugin.IPv6Modules, tunnel.IPv6Modules)
		plugin.Optional = slices.Concat(plugin.Optional, tunnel.Optional)
		plugin.Flows = append(slices.Clip(plugin.Flows), catalog.Flow{Protocol: tunnel.Protocol, Ports: tunnel.Ports, From: node.FromNodes})
	}
	overlay := plugin.Bridge == catalog.BridgeWithTunnel
	switch forced := bridgeNetfilter; {
	case forced != nil && *forced, forced == nil && overlay && len(tunnels) > 0:
		plugin.Bridge = catalog.BridgeRequired
	case forced != nil, overlay:
		plugin.Bridge = ""
	}
	return plugin
}

func plainTunnel(tunnel catalog.Tunnel) node.Tunnel {
	plain := node.Tunnel{Kind: tunnel.Kind, Protocol: tunnel.Protocol, OverheadIPv4: tunnel.OverheadIPv4, OverheadIPv6: tunnel.OverheadIPv6}
	if ports := node.PortsIn(tunnel.Ports); len(ports) > 0 {
		plain.Port = uint16(ports[0].First)
	}
	return plain
}

// BuildsPluginIn reports whether the plugin runs inside the installer, which then also gives it its interface.
func (p *Profile) BuildsPluginIn() bool {
	return p.Installer.InterfaceKey != "" && p.Plugin.Name == p.Installer.Plugin
}

// UsersOf names the components that need a program on the host. None does when the installer brings it along.
func (p *Profile) UsersOf(tool string) []string {
	if slices.Contains(p.Installer.Bundles, tool) {
		return nil
	}
	return p.namesOf(func(row catalog.Component) bool { return row.Uses(tool) })
}

// IPVSUsers names the components that use IPVS. It is read off the rows, so it cannot disagree with the modules.
func (p *Profile) IPVSUsers() []string {
	return p.namesOf(func(row catalog.Component) bool {
		return row.Name != catalog.UserModules && slices.Contains(row.Modules, "ip_vs")
	})
}

func (p *Profile) namesOf(test func(catalog.Component) bool) []string {
	var names []string
	for _, row := range lists.Where(p.Components, test) {
		names = lists.Union(names, row.Name)
	}
	return names
}

// KubeVIPs is the IPVS service that the options give kube-vip, as a list of none or one.
func (p *Profile) KubeVIPs() []node.KubeVIP {
	if !p.Options.KubeVIPBalances() {
		return nil
	}
	vip := node.KubeVIP{Port: p.Options.APIServerPort}
	if p.Options.KubeVIPAddress.IsValid() {
		vip.Address = p.Options.KubeVIPAddress.String()
	}
	return []node.KubeVIP{vip}
}

// ARPAnnouncers names the components that make one node answer ARP for a Service's address.
func (p *Profile) ARPAnnouncers() []string {
	var announcers []string
	if p.Options.MetalLB {
		announcers = append(announcers, catalog.MetalLB)
	}
	if p.Options.KubeVIP && p.Options.KubeVIPARP {
		announcers = append(announcers, catalog.KubeVIP)
	}
	return announcers
}
