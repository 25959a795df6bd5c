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
