package kernel

import (
	"errors"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// linkName is the name of the link that a module's step creates.
func linkName(module string) string { return "try-" + module }

func (t *trial) tryLinks() {
	named := func(module string) netlink.LinkAttrs {
		attributes := netlink.NewLinkAttrs()
		attributes.Name = linkName(module)
		return attributes
	}
	here, there := ipv4.client().AsSlice(), ipv4.endpoint().AsSlice()
	// Each kind of link has the name of its module.
	for _, link := range []netlink.Link{
		&netlink.Dummy{LinkAttrs: named("dummy")},
		&netlink.Veth{LinkAttrs: named("veth"), PeerName: linkName("peer"), PeerTxQLen: -1},
		&netlink.Bridge{LinkAttrs: named("bridge")},
		&netlink.Vxlan{LinkAttrs: named("vxlan"), VxlanId: 1, Port: 4789},
		&netlink.Geneve{LinkAttrs: named("geneve"), ID: 1, Remote: there},
		&netlink.Iptun{LinkAttrs: named("ipip"), Local: here, Remote: there},
		&netlink.Ifb{LinkAttrs: named("ifb")},
		&netlink.Wireguard{LinkAttrs: named("wireguard")},
	} {
		t.try("create a link of type "+link.Type(), link.Type(), func() error { return netlink.LinkAdd(link) })
	}
	t.try("ask for a link of type macvlan", "macvlan", func() error {
		// Any fit parent would need another module. Only the driver itself can object to loopback.
		link := &netlink.Macvlan{LinkAttrs: named("macvlan"), Mode: netlink.MACVLAN_MODE_BRIDGE}
		link.ParentIndex = loopback().Attrs().Index
		if err := netlink.LinkAdd(link); !errors.Is(err, unix.EINVAL) {
			return err
		}
		return nil
	})
	t.try("find the settings of bridge netfilter", "br_netfilter", func() error {
		if !t.filtersBridges {
			return errors.New("there is no /proc/sys/net/bridge")
		}
		return nil
	})
	// ESP itself is not tried: a key would make the kernel load the modules of its cipher.
	t.try("list IPsec policies", "xfrm_user", func() error {
		_, err := netlink.XfrmPolicyList(netlink.FAMILY_ALL)
		return err
	})
	t.try("reach the Open vSwitch datapath", "openvswitch", func() error {
		_, err := netlink.GenlFamilyGet("ovs_datapath")
		return err
	})
}
