package node

import (
	"net/netip"
	"slices"
)

// Covers reports whether one of the networks holds the address.
func Covers(networks []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(networks, func(p netip.Prefix) bool { return p.Contains(address) })
}

// OnlyAddress is the network that holds just this address.
func OnlyAddress(address netip.Addr) netip.Prefix { return netip.PrefixFrom(address, address.BitLen()) }
