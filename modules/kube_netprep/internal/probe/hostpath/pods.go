package hostpath

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/netns"
	"kube_netprep/modules/kube_netprep/internal/podpath"
)

// linkPatience bounds the wait for an interface to come up or to go away.
const linkPatience = 5 * time.Second

// pod is a namespace with one interface, eth0.
type pod struct {
	*netns.Namespace
	mac net.HardwareAddr
	// hostLink is the interface by which the host reaches it.
	hostLink netlink.Link
}

// podNetwork is two pods that are attached to the network namespace of the thread that made them.
type podNetwork struct {
	pods   [2]pod
	stacks []stack
	// renamed says that the bridge's name was taken.
	renamed bool

	hostLinks  []netlink.Link
	namespaces []*netns.Namespace
	listeners  []io.Closer
}

// attach returns a network that must be removed, also with an error.
func attach(test podpath.Test) (n *podNetwork, err error) {
	n = &podNetwork{}
	for _, wanted := range test.Stacks {
		s, err := chooseAddresses(wanted, test.Bridged)
		if err != nil {
			return n, err
		}
		n.stacks = append(n.stacks, s)
	}
	for i := range n.pods {
		n.pods[i].mac = randomMAC()
		if n.pods[i].Namespace, err = n.newNamespace(); err != nil {
			return n, err
		}
	}
	if test.Bridged {
		err = n.wireBridged(test.PodLink)
	} else {
		err = n.wireRouted(cmp.Or(test.PodLink, "veth"))
	}
	if err != nil {
		return n, fmt.Errorf("could not create the test pods' interfaces: %w", err)
	}
	if err := n.configure(test.Bridged); err != nil {
		return n, fmt.Errorf("could not give the test pods their addresses and routes: %w", err)
	}
	return n, nil
}

// remove does at once what the kernel would do a moment after the namespaces are closed.
func (n *podNetwork) remove() {
	for _, listener := range n.listeners {
		_ = listener.Close()
	}
	for _, link := range n.hostLinks {
		_ = netlink.LinkDel(link)
	}
	for _, namespace := range n.namespaces {
		namespace.Close()
	}
}

func (n *podNetwork) newNamespace() (*netns.Namespace, error) {
	namespace, err := netns.New()
	if err == nil {
		n.namespaces = append(n.namespaces, namespace)
	}
	return namespace, err
}

// wireRouted gives each pod an interface of its own on the host.
func (n *podNetwork) wireRouted(prefix string) (err error) {
	for i := range n.pods {
		p := &n.pods[i]
		if p.hostLink, err = n.addHostLink(uniqueName(prefix), p.Namespace, p.mac); err != nil {
			return err
		}
	}
	return nil
}

// wireBridged makes the packets of both pods enter and leave the host by one interface with the bridge's name, as a
// firewall sees those of a real bridge. A real one would outlive SIGKILL, so it stands in a third namespace.
func (n *podNetwork) wireBridged(name string) error {
	hub, err := n.newNamespace()
	if err != nil {
		return err
	}
	// The interface of a test that was killed a moment ago is on its way out.
	_ = await(func() bool { link, err := netlink.LinkByName(name); return err != nil || link.Type() != "veth" })
	hostLink, err := n.addHostLink(name, hub, randomMAC())
	if errors.Is(err, unix.EEXIST) {
		n.renamed = true
		hostLink, err = n.addHostLink(uniqueName(name), hub, randomMAC())
	}
	if err != nil {
		return err
	}
	n.pods[0].hostLink, n.pods[1].hostLink = hostLink, hostLink
	return hub.Do(func() error {
		bridge := &netlink.Bridge{LinkAttrs: upLink("hub"), MulticastSnooping: new(false)}
		if err := netlink.LinkAdd(bridge); err != nil {
			return err
		}
		ports := []string{podInterface}
		for i, p := range n.pods {
			port := vethInto(fmt.Sprint("pod", i), p.Namespace, p.mac)
			if err := errors.Join(netlink.LinkAdd(port), p.Do(raisePodInterface)); err != nil {
				return err
			}
			ports = append(ports, port.Name)
		}
		for _, name := range ports {
			port, err := awaitUp(name)
			if err != nil {
				return err
			}
			if err := netlink.LinkSetMaster(port, bridge); err != nil {
				return err
			}
		}
		return nil
	})
}

func (n *podNetwork) addHostLink(name string, far *netns.Namespace, farMAC net.HardwareAddr) (netlink.Link, error) {
	pair := vethInto(name, far, farMAC)
	if err := netlink.LinkAdd(pair); err != nil {
		return nil, err
	}
	n.hostLinks = append(n.hostLinks, pair)
	if err := far.Do(raisePodInterface); err != nil {
		return nil, err
	}
	return awaitUp(name)
}

const podInterface = "eth0"

// vethInto describes a pair whose far end is born in a namespace, so that it is never without one that takes it along.
func vethInto(name string, far *netns.Namespace, farMAC net.HardwareAddr) *netlink.Veth {
	pair := netlink.NewVeth(upLink(name))
	// udev replaces a MAC address that the kernel chose.
	pair.HardwareAddr = randomMAC()
	pair.PeerName, pair.PeerHardwareAddr, pair.PeerNamespace = podInterface, farMAC, netlink.NsFd(far.FD())
	return pair
}

func upLink(name string) netlink.LinkAttrs {
	attributes := netlink.NewLinkAttrs()
	attributes.Name, attributes.Flags = name, net.FlagUp
	return attributes
}

func raisePodInterface() error {
	link, err := netlink.LinkByName(podInterface)
	if err != nil {
		return err
	}
	return netlink.LinkSetUp(link)
}

// awaitUp waits for the kernel to notice the carrier. Until then an interface discards what it is given.
func awaitUp(name string) (link netlink.Link, err error) {
	if !await(func() bool {
		link, err = netlink.LinkByName(name)
		return err != nil || link.Attrs().OperState == netlink.OperUp
	}) {
		err = fmt.Errorf("the interface %s did not come up", name)
	}
	return link, err
}

func await(done func() bool) bool {
	for deadline := time.Now().Add(linkPatience); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// uniqueName fills a name up to its longest, with hexadecimal digits as the plugins do.
func uniqueName(prefix string) string {
	return fmt.Sprintf("%s%x%x", prefix, []byte(randomMAC()), []byte(randomMAC()))[:unix.IFNAMSIZ-1]
}

func randomMAC() net.HardwareAddr {
	const multicast, local = 1, 2
	mac := make(net.HardwareAddr, 6)
	_, _ = rand.Read(mac)
	mac[0] = mac[0]&^multicast | local
	return mac
}

func single(address netip.Addr) *net.IPNet {
	return &net.IPNet{IP: address.AsSlice(), Mask: net.CIDRMask(address.BitLen(), address.BitLen())}
}
