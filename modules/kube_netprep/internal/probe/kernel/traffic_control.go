package kernel

import (
	"cmp"
	"encoding/binary"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

func (t *trial) tryTrafficControl() {
	index := loopback().Attrs().Index
	t.try("add a token bucket qdisc", "sch_tbf", func() error {
		const plenty = 1 << 20
		place := netlink.QdiscAttrs{LinkIndex: index, Handle: netlink.MakeHandle(1, 0), Parent: netlink.HANDLE_ROOT}
		bucket := &netlink.Tbf{QdiscAttrs: place, Rate: plenty, Limit: plenty, Buffer: plenty}
		return cmp.Or(netlink.QdiscAdd(bucket), netlink.QdiscDel(bucket))
	})
	t.try("add a clsact qdisc", "sch_ingress", func() error {
		place := netlink.QdiscAttrs{LinkIndex: index, Handle: netlink.MakeHandle(0xffff, 0), Parent: netlink.HANDLE_CLSACT}
		return netlink.QdiscAdd(&netlink.GenericQdisc{QdiscAttrs: place, QdiscType: "clsact"})
	})
	if !t.has("sch_ingress") {
		return
	}
	// Loopback carries no ARP, so these filters see no packet.
	forARP := netlink.FilterAttrs{LinkIndex: index, Parent: netlink.HANDLE_MIN_INGRESS, Priority: 2, Protocol: unix.ETH_P_ARP}
	t.try("attach a u32 classifier", "cls_u32", func() error { return netlink.FilterAdd(&netlink.U32{FilterAttrs: forARP}) })
	if t.has("cls_u32") {
		t.try("attach a filter that redirects", "act_mirred", func() error {
			return netlink.FilterAdd(&netlink.U32{FilterAttrs: forARP, Actions: []netlink.Action{netlink.NewMirredAction(index)}})
		})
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
