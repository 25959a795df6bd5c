package finding

import "kube_netprep/modules/kube_netprep/internal/node"

// The findings about a host's addresses, routes and ports.
var (
	PortInUse = Module.declare("port_in_use", node.Warning,
		"Another program or tunnel interface holds a port that the node's roles or its plugin need. It blocks when the two cannot share the port.",
		"Stop or move what is named.")
	NodeAddressMissing = Module.declare("node_address_missing", node.Warning,
		"`node_address` is on none of the host's interfaces. It blocks.",
		"Give an address of this host, or add it to an interface.")
	AddressMismatch = Module.declare("address_mismatch", node.Warning,
		"kubelet or the network plugin will take, or has taken, another address than the one that was tested or admitted, as on a host with two NICs. It blocks when the managed firewall is sure to drop the tunnel, or `tunnel_interface` does not exist.",
		"Pin the address with the returned `kubeadm_config` or `installer_config`, tell the plugin its interface, and set `tunnel_interface`.")
	NodeAddressChanged = Module.declare("node_address_changed", node.Warning,
		"A node of a cluster has lost the address or the default route that it had when it was prepared. Before the install it is info, and says that the address is a DHCP lease.",
		"Give the node its old address or route back. If the change is meant, run once with `remove_stale: true`.")
	RepliesLeaveElsewhere = Module.declare("replies_leave_elsewhere", node.Warning,
		"The route to `cluster_clients` leaves by another interface than that of the node's address. This is known as asymmetric routing.",
		"Add a route to the clients on the interface of the node's address.")
	ResolverUnusable = Module.declare("resolver_unusable", node.Warning,
		"The resolv.conf that kubelet hands to CoreDNS has no name server that a pod can use, or a search domain with a wildcard record. Or the host's only name server is the cluster's own.",
		"Give kubelet another resolv.conf, or change the host's.")
	PluginLeftovers = Module.declare("plugin_leftovers", node.Warning,
		"A host that is in no cluster still has a network plugin's interfaces, routes or subnet, such as `cni0` after `kubeadm reset`, or the CNI configuration of another plugin.",
		"Reset it with `remove_plugin: true`, and prepare it again.")
	ServiceRouteMissing = Module.declare("service_route_missing", node.Warning,
		"No route covers the Service network, as on a host without a default route. It blocks when `kube_service_addresses` is known.",
		"Add a default route, or the route in the finding.")
	SubnetOverlap = Module.declare("subnet_overlap", node.Warning,
		"A cluster subnet overlaps a host network that the cluster did not create.",
		"Choose another subnet.")
	NetworkManagerConflict = Module.declare("network_manager_conflict", node.Warning,
		"NetworkManager or systemd-networkd would take over the plugin's interfaces, or remove its routes and rules.",
		"Set `manage_network_manager`, or add the drop-in in the finding.")
)
