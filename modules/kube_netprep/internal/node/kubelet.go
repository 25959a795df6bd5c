package node

import "net/netip"

// Kubelet is what the host already tells kubelet, or an installer that has one inside.
type Kubelet struct {
	// Addresses are the value of node-ip, and AddressesIn says where it stands.
	Addresses   []netip.Addr
	AddressesIn string
	// NameAddresses are those that /etc/hosts gives the host's name.
	NameAddresses []netip.Addr
	// TunnelInterface is the one that the installer hands to its built-in plugin.
	TunnelInterface string
	// Kubeconfig is the one with which a running kubelet was started.
	Kubeconfig string
	// Joined says that the host has a node's credentials, whether or not anything runs.
	Joined bool

	// Resolver is the file that kubelet was told to hand to pods. Its Path is empty when it was told none.
	Resolver ResolverFile
	// HostResolver is /etc/resolv.conf, and Upstream is the file in which systemd-resolved lists its own servers.
	HostResolver, Upstream ResolverFile
	// Configured says that the installer has written kubelet's configuration, and so has made its choice among them.
	Configured bool
	// Resolved says that systemd-resolved runs.
	Resolved bool
}

// ResolverFile is a file in the format of resolv.conf.
type ResolverFile struct {
	Path    string
	Servers []netip.Addr
	Search  []string
}

// RecordedAddress is the node's address in one IP stack, as it was when the host was prepared.
type RecordedAddress struct {
	Address netip.Addr `json:"address"`
	// DefaultRoute says that the stack had one.
	DefaultRoute bool `json:"default_route"`
}

// SearchAnswer is what the resolver said of a name that cannot exist, under one search domain.
type SearchAnswer struct {
	Domain string `json:"domain"`
	// Answered is false when no name server replied.
	Answered bool `json:"answered"`
	// Address is valid when the domain has one for every name.
	Address netip.Addr `json:"address,omitzero"`
}
