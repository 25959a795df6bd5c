package node

import "net/netip"

// Dependents is what shows who relies on a node in use. It is observed only before something is retired.
type Dependents struct {
	Peers []Peer
	// Listeners are the sockets that other machines can reach.
	Listeners []Listener
}

// Peer is another machine that the node deals with. One of Route, Tunnel and Port says how that is known.
type Peer struct {
	Address netip.Addr
	// Route is a network that the host reaches through it.
	Route netip.Prefix
	// Tunnel is the interface that sends to it.
	Tunnel string
	// Port is the TCP port of this host to which it has a connection.
	Port uint16
}
