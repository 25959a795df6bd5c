package kernel

import (
	"os"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/nfnl"
)

const (
	counterName = "probe"
	logGroup    = 1
)

// tryConntrack also tries the small subsystems that share its socket.
func (t *trial) tryConntrack() {
	t.try("read the settings of connection tracking", "nf_conntrack", func() error {
		_, err := os.Stat("/proc/sys/net/netfilter/nf_conntrack_count")
		return err
	})
	t.try("reach connection tracking over netlink", "nf_conntrack_netlink", func() error {
		const getStatistics = 5
		return t.ask(nfnl.Message{Subsystem: unix.NFNL_SUBSYS_CTNETLINK, Command: getStatistics})
	})
	t.try("create an accounting object", "nfnetlink_acct", func() error {
		const create, name = 0, 1
		return t.ask(nfnl.Message{
			Subsystem: unix.NFNL_SUBSYS_ACCT, Command: create, Flags: unix.NLM_F_CREATE,
			Attributes: nfnl.Attributes{}.WithText(name, counterName),
		})
	})
	t.try("bind a log group", "nfnetlink_log", func() error {
		const configure, command, bind = 1, 1, 1
		return t.ask(nfnl.Message{
			Subsystem: unix.NFNL_SUBSYS_ULOG, Command: configure, Resource: logGroup,
			Attributes: nfnl.Attributes{}.With(command, []byte{bind}),
		})
	})
	t.try("bind a packet queue", "nfnetlink_queue", func() error {
		const configure, command, bind = 2, 1, 1
		return t.ask(nfnl.Message{
			Subsystem: unix.NFNL_SUBSYS_QUEUE, Command: configure,
			Attributes: nfnl.Attributes{}.With(command, []byte{bind, 0, 0, 0}),
		})
	})
}

// serviceSetType is that of the set in which ipvs mode keeps cluster addresses.
const serviceSetType = "hash:ip,port"

var setTypes = []string{"hash:ip", "hash:net", serviceSetType, "hash:ip,port,ip", "hash:ip,port,net", "hash:net,port", "bitmap:port"}

func (t *trial) trySets() {
	t.try("reach ipset", "ip_set", func() error {
		_, _, err := netlink.IpsetProtocol()
		return err
	})
	for _, s := range t.stacks() {
		for _, kind := range setTypes {
			module := "ip_set_" + strings.NewReplacer(":", "_", ",", "").Replace(kind)
			t.try("create an "+s.name+" ipset of type "+kind, module, func() error { return t.createSet(s, kind) })
		}
	}
}

func (t *trial) createSet(s stack, kind string) error {
	name, port := s.name+kind, uint16(servicePort)
	if err := netlink.IpsetCreate(name, kind, netlink.IpsetCreateOptions{Family: s.family, PortFrom: 1, PortTo: port}); err != nil {
		return err
	}
	t.sets = append(t.sets, name)
	if kind != serviceSetType {
		return nil
	}
	return netlink.IpsetAdd(name, &netlink.IPSetEntry{IP: s.virtual().AsSlice(), Port: &port})
}

// setIndex returns the number by which a rule names a set, or -1. A new namespace numbers its sets as they are made.
func (t *trial) setIndex(s stack, kind string) int { return slices.Index(t.sets, s.name+kind) }
