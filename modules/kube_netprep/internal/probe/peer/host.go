package peer

import (
	"fmt"
	"net/netip"
	"os"
	"strings"

	"github.com/safchain/ethtool"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// tunnelOffloads are the NIC features that are known to lose tunnelled packets when a driver gets them wrong.
var tunnelOffloads = []string{
	"tx-udp_tnl-segmentation", "tx-udp_tnl-csum-segmentation", "tx-ipxip4-segmentation", "tx-checksum-ip-generic",
}

// describe says who the host is. The responder adds what it can offer.
func describe(in Input) (Host, error) {
	host := Host{Tunnels: in.Tunnels, Gaps: in.Gaps, InUse: in.InUse, Waived: in.Waived, Pods: in.Pods}
	host.Hostname, _ = os.Hostname() // A name that cannot be read is not compared.
	if !in.InContainer {
		uuid, _ := os.ReadFile("/sys/class/dmi/id/product_uuid") // Many boards and some VMs have none.
		host.ProductUUID = strings.ToLower(strings.TrimSpace(string(uuid)))
	}
	assigned, err := listAddresses()
	if err != nil {
		return host, fmt.Errorf("cannot list the host's addresses: %w", err)
	}
	for _, address := range in.Addresses {
		stack, found, err := findStack(address, assigned)
		switch {
		case err != nil:
			return host, fmt.Errorf("cannot read the interface of %s: %w", address, err)
		case found:
			host.Stacks = append(host.Stacks, withTunnel(stack, in.TunnelAddresses, assigned))
		default:
			host.Strangers = append(host.Strangers, address)
		}
	}
	return host, nil
}

// withTunnel moves the stack's pod traffic to the tunnel's address, if the host has that.
func withTunnel(stack Stack, tunnelAddresses []netip.Addr, assigned []netlink.Addr) Stack {
	for _, address := range tunnelAddresses {
		if address.Is4() != stack.Address.Is4() || address == stack.Address {
			continue
		}
		if other, found, _ := findStack(address, assigned); found {
			stack.TunnelAddress, stack.NIC = address, other.NIC
		}
	}
	return stack
}

// listAddresses asks again when pods that come and go interrupt the listing.
func listAddresses() (assigned []netlink.Addr, err error) {
	for range 5 {
		if assigned, err = netlink.AddrList(nil, unix.AF_UNSPEC); err == nil {
			break
		}
	}
	return assigned, err
}

func findStack(address netip.Addr, assigned []netlink.Addr) (stack Stack, found bool, err error) {
	for _, candidate := range assigned {
		if !candidate.IP.Equal(address.AsSlice()) {
			continue
		}
		link, err := netlink.LinkByIndex(candidate.LinkIndex)
		if err != nil {
			return stack, false, err
		}
		bits, _ := candidate.Mask.Size()
		stack, found = Stack{Address: address, TunnelAddress: address, Subnet: netip.PrefixFrom(address, bits).Masked(), NIC: readNIC(carrier(link, address))}, true
		// kube-ipvs0 can hold a copy of the node address, so a real interface is worth looking further for.
		if carriesPackets(link) {
			break
		}
	}
	return stack, found, nil
}

func carriesPackets(link netlink.Link) bool {
	return link.Attrs().RawFlags&unix.IFF_LOOPBACK == 0 && link.Type() != "dummy"
}

// carrier is the link itself, or that of the default route for an address that a routing daemon announces from lo.
func carrier(link netlink.Link, address netip.Addr) netlink.Link {
	if carriesPackets(link) {
		return link
	}
	elsewhere := netip.MustParseAddr("203.0.113.1")
	if address.Is6() {
		elsewhere = netip.MustParseAddr("2001:db8:ffff::1")
	}
	if routes, err := netlink.RouteGet(elsewhere.AsSlice()); err == nil && len(routes) > 0 {
		if uplink, err := netlink.LinkByIndex(routes[0].LinkIndex); err == nil {
			return uplink
		}
	}
	return link
}

// readNIC leaves out what the driver does not tell.
func readNIC(link netlink.Link) NIC {
	const largestPacket = 65535
	attributes := link.Attrs()
	nic := NIC{Name: attributes.Name, MAC: attributes.HardwareAddr.String(), MTU: min(attributes.MTU, largestPacket), Offloads: map[string]bool{}}
	tool, err := ethtool.NewEthtool()
	if err != nil {
		return nic
	}
	defer tool.Close()
	nic.Driver, _ = tool.DriverName(nic.Name)
	features, _ := tool.Features(nic.Name)
	for _, name := range tunnelOffloads {
		if on, has := features[name]; has {
			nic.Offloads[name] = on
		}
	}
	return nic
}
