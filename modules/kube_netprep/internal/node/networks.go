package node

import (
	"net/netip"
	"slices"

	"go4.org/netipx"
)

// Networks is a set of addresses, as sorted prefixes that do not overlap.
type Networks []netip.Prefix

// The whole of each IP stack.
var (
	AnyIPv4 = netip.PrefixFrom(netip.IPv4Unspecified(), 0)
	AnyIPv6 = netip.PrefixFrom(netip.IPv6Unspecified(), 0)
)

// Anywhere is every address of one IP stack.
func Anywhere(ipv6 bool) netip.Prefix {
	if ipv6 {
		return AnyIPv6
	}
	return AnyIPv4
}

// Merge returns the fewest prefixes that hold exactly the addresses of the given ones.
func Merge(prefixes ...netip.Prefix) Networks { return Networks(prefixes).Without() }

// Without returns the addresses that are in none of the holes.
func (n Networks) Without(holes ...netip.Prefix) Networks {
	var builder netipx.IPSetBuilder
	for _, prefix := range n {
		builder.AddPrefix(prefix)
	}
	for _, hole := range holes {
		builder.RemovePrefix(hole)
	}
	// The only error is about invalid prefixes, which stand for no address.
	set, _ := builder.IPSet()
	return set.Prefixes()
}

// Contains reports whether the address is in the set.
func (n Networks) Contains(address netip.Addr) bool {
	i, found := slices.BinarySearchFunc(n, address, func(p netip.Prefix, a netip.Addr) int { return p.Addr().Compare(a) })
	return found || i > 0 && n[i-1].Contains(address)
}

// ParseNetwork reads a network or a single address. The result is invalid for anything else.
func ParseNetwork(text string) netip.Prefix {
	if address, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(address, address.BitLen())
	}
	prefix, _ := netip.ParsePrefix(text)
	return prefix.Masked()
}

// NetworkText writes a single address without its length, as people and firewalls do.
func NetworkText(prefix netip.Prefix) string {
	if prefix.IsSingleIP() {
		return prefix.Addr().String()
	}
	return prefix.String()
}
