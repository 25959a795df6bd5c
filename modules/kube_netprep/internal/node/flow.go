package node

// Role is what a host does in the cluster.
type Role string

// The values of node_roles.
const (
	ControlPlane Role = "control_plane"
	Etcd         Role = "etcd"
	Worker       Role = "worker"
)

// Source is who must be able to send a flow.
type Source string

// The nodes always count among the clients.
const (
	FromNodes   Source = "nodes"
	FromPods    Source = "pods"
	FromClients Source = "clients"
	// FromEtcdClients takes the place of FromNodes for etcd when etcd_clients is given.
	FromEtcdClients Source = "etcd_clients"
)

// Protocol is "tcp" or "udp", which have ports, the number of another IP protocol, or AnyProtocol.
type Protocol string

// The protocols that flows use. IP in IP goes by its number, because the name ipip means protocol 94.
const (
	TCP         Protocol = "tcp"
	UDP         Protocol = "udp"
	IPInIP      Protocol = "4"
	ESP         Protocol = "50"
	ICMPv6      Protocol = "58"
	AnyProtocol Protocol = "any"
)

// Flow is traffic that a host must accept.
type Flow struct {
	Protocol Protocol `json:"protocol"`
	// Ports is one range, and is empty for a protocol without ports.
	Ports    Ports    `json:"ports"`
	From     Source   `json:"from"`
	NeededBy []string `json:"needed_by"`
}

// String is the flow as a firewall's manual writes it, such as "10250/tcp" or "IP protocol 4".
func (f Flow) String() string {
	switch {
	case f.Protocol == AnyProtocol:
		return "all traffic"
	case len(f.Ports) == 0:
		return "IP protocol " + string(f.Protocol)
	}
	return f.Ports.String() + "/" + string(f.Protocol)
}

// Tunnel is how a plugin wraps pod traffic between nodes.
type Tunnel struct {
	// Kind is a value of network_tunnels.
	Kind     string   `json:"kind"`
	Protocol Protocol `json:"protocol"`
	// Port is 0 for a protocol without ports.
	Port uint16 `json:"port"`
	// The overheads are the bytes that it adds to a packet, by the IP stack that carries it.
	OverheadIPv4 int `json:"overhead_ipv4"`
	OverheadIPv6 int `json:"overhead_ipv6"`
}
