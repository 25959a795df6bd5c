// Package tunnel makes a real VXLAN, Geneve or IPIP interface in a throwaway network namespace. The outer packets pass
// the host's routes, firewall and NIC, but the host gains no interface, and everything ends with the process.
package tunnel

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/netns"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// maxPeers is four times as many as the controller gives a host.
const maxPeers = 1024

// Config describes this host's end of a tunnel.
type Config struct {
	node.Tunnel
	// Local is the node address, and Number the host's number in this run.
	Local  netip.Addr
	Number uint16
	// VNI keeps the test's packets apart from those of a running plugin.
	VNI uint32
	// MTU is that of the interface that has the node address.
	MTU int
}

// Overhead is what the tunnel adds to each packet.
func (c Config) Overhead() int {
	if c.Local.Is4() {
		return c.OverheadIPv4
	}
	return c.OverheadIPv6
}

// End is this host's end of a tunnel to any number of peers.
type End struct {
	Config
	space *netns.Namespace
	// inside sends netlink requests in the namespace.
	inside *netlink.Handle
	// shared is the interface that serves every peer, for the kinds that have one.
	shared netlink.Link

	mutex sync.Mutex
	met   map[uint16]error
	links []netlink.Link
}

// Open makes the end. The kind's kernel module must be loaded, or the kernel would load it.
func Open(config Config) (*End, error) {
	kind, known := kinds[config.Kind]
	if !known {
		return nil, fmt.Errorf("%s has no test interface", config.Kind)
	}
	space, err := netns.New()
	if err != nil {
		return nil, err
	}
	e := &End{Config: config, space: space, met: map[uint16]error{}}
	err = space.Do(func() (err error) {
		e.inside, err = netlink.NewHandle(unix.NETLINK_ROUTE)
		return errors.Join(err, enableIPv6(config.Local))
	})
	if err == nil {
		e.shared, err = kind.open(e)
	}
	if err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

// Meet lets packets pass between this end and a peer's. Only the first call for a peer does anything.
func (e *End) Meet(peer uint16, remote netip.Addr) error {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	err, met := e.met[peer]
	if !met {
		if len(e.met) >= maxPeers {
			return errors.New("the test tunnel has too many peers")
		}
		err = kinds[e.Kind].meet(e, peer, remote)
		e.met[peer] = err
	}
	return err
}

// Address is that of a host inside the tunnel. It is of the same IP stack as the node address.
func (e *End) Address(host uint16) netip.Addr {
	high, low := byte(host>>8), byte(host)
	if e.Local.Is4() {
		return netip.AddrFrom4([4]byte{198, 19, high, low})
	}
	return netip.AddrFrom16([16]byte{0xfd, 0x6b, 0x6e, 0x70, 13: 1, 14: high, 15: low})
}

// Do calls work in the namespace, so that the sockets that it opens use the tunnel.
func (e *End) Do(work func() error) error { return e.space.Do(work) }

// Space is the namespace, for a test that starts inside the tunnel.
func (e *End) Space() *netns.Namespace { return e.space }

// Close removes the interfaces at once, so that the port is free when it returns.
func (e *End) Close() {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if e.inside != nil {
		for _, link := range e.links {
			_ = e.inside.LinkSetDown(link) // The namespace takes it along anyway.
		}
		e.inside.Close()
	}
	e.space.Close()
}

func (e *End) attributes(peer uint16) netlink.LinkAttrs {
	attributes := netlink.NewLinkAttrs()
	attributes.Name = fmt.Sprintf("netprep%d", peer)
	attributes.MTU = e.MTU - e.Overhead()
	attributes.HardwareAddr = hardwareAddress(e.Number)
	attributes.Namespace = netlink.NsFd(e.space.FD())
	return attributes
}

// add asks the host for an interface in the namespace, which is what keeps its socket on the host.
func (e *End) add(link netlink.Link) (netlink.Link, error) {
	if err := netlink.LinkAdd(link); err != nil {
		return nil, err
	}
	return e.bringUp(link.Attrs().Name)
}

func (e *End) bringUp(name string) (netlink.Link, error) {
	link, err := e.inside.LinkByName(name)
	if err != nil {
		return nil, err
	}
	e.links = append(e.links, link)
	if err := e.inside.LinkSetUp(link); err != nil {
		return nil, err
	}
	return link, e.inside.AddrAdd(link, &netlink.Addr{IPNet: netlink.NewIPNet(e.Address(e.Number).AsSlice()), Flags: unix.IFA_F_NODAD})
}

// routeOverEthernet reaches a peer without ARP, as the plugins do.
func (e *End) routeOverEthernet(link netlink.Link, peer uint16) error {
	index, address := link.Attrs().Index, e.Address(peer).AsSlice()
	return errors.Join(
		e.inside.NeighSet(&netlink.Neigh{LinkIndex: index, State: netlink.NUD_PERMANENT, IP: address, HardwareAddr: hardwareAddress(peer)}),
		e.inside.RouteAdd(&netlink.Route{LinkIndex: index, Dst: netlink.NewIPNet(address), Scope: netlink.SCOPE_LINK}))
}

func hardwareAddress(host uint16) net.HardwareAddr {
	return net.HardwareAddr{0x02, 0x6b, 0x6e, 0x70, byte(host >> 8), byte(host)}
}
