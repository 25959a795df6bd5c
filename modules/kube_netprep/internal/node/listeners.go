package node

import "net/netip"

// Listener is a socket that holds a port.
type Listener struct {
	Protocol Protocol
	Address  netip.AddrPort
	// Owner has the PID 0 when the socket is the kernel's own, as a tunnel's is, or when its process cannot be seen.
	Owner Process
}

// TunnelEnd is what a VXLAN or Geneve interface receives.
type TunnelEnd struct {
	Port uint16
	ID   uint32
	// Local is the address that it sends from. It is not valid where the routes choose one.
	Local netip.Addr
	// External says that it takes every id, as the interfaces of eBPF programs and Open vSwitch do.
	External bool
}
