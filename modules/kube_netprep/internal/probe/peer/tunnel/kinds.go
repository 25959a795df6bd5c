package tunnel

import (
	"errors"
	"fmt"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// kinds is by node.Tunnel's Kind, which is also the name of the kernel module.
var kinds = map[string]struct {
	open func(*End) (netlink.Link, error)
	meet func(e *End, peer uint16, remote netip.Addr) error
}{
	"vxlan":  {openVXLAN, meetVXLAN},
	"geneve": {openGeneve, meetGeneve},
	"ipip":   {openIPIP, meetIPIP},
}

// Supports reports whether Open can make this kind of tunnel.
func Supports(kind string) bool {
	_, known := kinds[kind]
	return known
}

func openVXLAN(e *End) (netlink.Link, error) {
	// The plugins leave the outer checksum on, and that is what a broken offload gets wrong.
	return e.add(&netlink.Vxlan{LinkAttrs: e.attributes(e.Number), VxlanId: int(e.VNI), Port: int(e.Port), SrcAddr: e.Local.AsSlice(), UDPCSum: true})
}

func meetVXLAN(e *End, peer uint16, remote netip.Addr) error {
	return errors.Join(e.routeOverEthernet(e.shared, peer), e.inside.NeighSet(&netlink.Neigh{
		LinkIndex: e.shared.Attrs().Index, Family: unix.AF_BRIDGE, Flags: netlink.NTF_SELF, State: netlink.NUD_PERMANENT,
		IP: remote.AsSlice(), HardwareAddr: hardwareAddress(peer),
	}))
}

// openGeneve makes an interface that leads nowhere, to learn at once whether the port can be had.
func openGeneve(e *End) (netlink.Link, error) { return e.addGeneve(e.Number, e.Local) }

// meetGeneve makes an interface for each peer, since one has a single remote address.
func meetGeneve(e *End, peer uint16, remote netip.Addr) error {
	routes, err := netlink.RouteGet(remote.AsSlice())
	if err != nil {
		return err
	}
	if len(routes) == 0 || !routes[0].Src.Equal(e.Local.AsSlice()) {
		return fmt.Errorf("a Geneve test interface cannot choose its source address, and the route does not give %s", e.Local)
	}
	link, err := e.addGeneve(peer, remote)
	if err != nil {
		return err
	}
	return e.routeOverEthernet(link, peer)
}

func (e *End) addGeneve(peer uint16, remote netip.Addr) (netlink.Link, error) {
	return e.add(&netlink.Geneve{LinkAttrs: e.attributes(peer), ID: e.VNI, Dport: e.Port, Remote: remote.AsSlice()})
}

// openIPIP asks from inside, and names the host as the namespace of the outer packets. Asked from the host like the
// others, IPIP would keep both sides in the namespace. The netlink library cannot send IFLA_LINK_NETNSID.
func openIPIP(e *End) (netlink.Link, error) {
	if link, err := netlink.LinkByName("tunl0"); err == nil && link.Attrs().RawFlags&unix.IFF_UP != 0 {
		return nil, errors.New("tunl0 is up, and a test interface would take its packets")
	}
	host, err := os.Open("/proc/self/ns/net")
	if err != nil {
		return nil, err
	}
	defer func() { _ = host.Close() }()
	const hostID = 1
	if err := e.inside.SetNetNsIdByFd(int(host.Fd()), hostID); err != nil {
		return nil, err
	}
	attributes := e.attributes(e.Number)
	kind := nl.NewRtAttr(unix.IFLA_LINKINFO, nil)
	kind.AddRtAttr(nl.IFLA_INFO_KIND, nl.NonZeroTerminated("ipip"))
	kind.AddRtAttr(nl.IFLA_INFO_DATA, nil).AddRtAttr(nl.IFLA_IPTUN_LOCAL, e.Local.AsSlice())

	request := nl.NewNetlinkRequest(unix.RTM_NEWLINK, unix.NLM_F_CREATE|unix.NLM_F_EXCL|unix.NLM_F_ACK)
	request.AddData(nl.NewIfInfomsg(unix.AF_UNSPEC))
	request.AddData(nl.NewRtAttr(unix.IFLA_IFNAME, nl.ZeroTerminated(attributes.Name)))
	request.AddData(nl.NewRtAttr(unix.IFLA_MTU, nl.Uint32Attr(uint32(attributes.MTU))))
	request.AddData(nl.NewRtAttr(unix.IFLA_LINK_NETNSID, nl.Uint32Attr(hostID)))
	request.AddData(kind)
	err = e.Do(func() error {
		_, err := request.Execute(unix.NETLINK_ROUTE, 0)
		return err
	})
	if err != nil {
		return nil, err
	}
	return e.bringUp(attributes.Name)
}

// meetIPIP gives the peer's node address as the gateway, which the interface takes for the outer destination.
func meetIPIP(e *End, peer uint16, remote netip.Addr) error {
	return e.inside.RouteAdd(&netlink.Route{
		LinkIndex: e.shared.Attrs().Index, Dst: netlink.NewIPNet(e.Address(peer).AsSlice()), Gw: remote.AsSlice(), Flags: int(netlink.FLAG_ONLINK),
	})
}

// enableIPv6 undoes, in the calling thread's namespace, a default that the host may have handed down.
func enableIPv6(local netip.Addr) error {
	const setting = "/proc/sys/net/ipv6/conf/default/disable_ipv6"
	if value, _ := os.ReadFile(setting); local.Is4() || string(value) == "0\n" {
		return nil
	}
	return os.WriteFile(setting, []byte("0"), 0)
}
