package kernel

import (
	"encoding/binary"
	"errors"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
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
	t.try("reach the Open vSwitch datapath", "openvswitch", func() error {
		_, err := netlink.GenlFamilyGet("ovs_datapath")
		return err
	})
}

func (t *trial) tryTrafficControl() {
	index := loopback().Attrs().Index
	t.try("add a clsact qdisc", "sch_ingress", func() error {
		place := netlink.QdiscAttrs{LinkIndex: index, Handle: netlink.MakeHandle(0xffff, 0), Parent: netlink.HANDLE_CLSACT}
		return netlink.QdiscAdd(&netlink.GenericQdisc{QdiscAttrs: place, QdiscType: "clsact"})
	})
	if !t.has("sch_ingress") {
		return
	}
	t.try("attach a BPF classifier", "cls_bpf", func() error {
		// A classic program needs no bpf system call, which a security policy may forbid.
		matchNothing, err := binary.Append(nil, binary.NativeEndian, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K})
		if err != nil {
			return err
		}
		request := nl.NewNetlinkRequest(unix.RTM_NEWTFILTER, unix.NLM_F_CREATE|unix.NLM_F_EXCL|unix.NLM_F_ACK)
		request.AddData(&nl.TcMsg{Ifindex: int32(index), Parent: netlink.HANDLE_MIN_INGRESS, Info: netlink.MakeHandle(1, nl.Swap16(unix.ETH_P_ALL))})
		request.AddData(nl.NewRtAttr(nl.TCA_KIND, nl.ZeroTerminated("bpf")))
		options := nl.NewRtAttr(nl.TCA_OPTIONS, nil)
		options.AddRtAttr(nl.TCA_BPF_OPS_LEN, nl.Uint16Attr(1))
		options.AddRtAttr(nl.TCA_BPF_OPS, matchNothing)
		request.AddData(options)
		_, err = request.Execute(unix.NETLINK_ROUTE, 0)
		return err
	})
}
