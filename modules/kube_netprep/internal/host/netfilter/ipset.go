package netfilter

import (
	"errors"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/nfnl"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// releaseWait is the time that the kernel gets to let go of the sets of deleted rules, which it does in the background.
const releaseWait = time.Second

func observeSets(conn *nfnl.Conn, seen *node.Netfilter) error {
	const namesOnly = 1 << 1
	request := nfnl.Message{Subsystem: unix.NFNL_SUBSYS_IPSET, Command: nl.IPSET_CMD_LIST, Family: unix.AF_INET}
	request.Attributes = nfnl.Attributes{}.With(nl.IPSET_ATTR_PROTOCOL, []byte{nl.IPSET_PROTOCOL}).
		WithNumber(nl.IPSET_ATTR_FLAGS|unix.NLA_F_NET_BYTEORDER, namesOnly)
	sets, err := nfnl.Dump(conn, request, func(m nfnl.Message) (node.Object, bool) {
		name := m.Attributes.Get(nl.IPSET_ATTR_SETNAME).Text()
		return node.Object{Kind: node.KindIPSet, Name: name}, name != ""
	})
	seen.Objects = append(seen.Objects, sets...)
	return err
}

func removeSets(sets []*node.Object, afterRules bool, left leftovers) {
	const busy = nl.IPSetError(nl.IPSET_ERR_BUSY)
	deadline := time.Now()
	if afterRules {
		deadline = deadline.Add(releaseWait)
	}
	for _, set := range sets {
		err := retryWhile(busy, deadline, func() error { return netlink.IpsetDestroy(set.Name) })
		if errors.Is(err, busy) {
			err = errors.New("a rule or another set still refers to it")
		}
		left.note(*set, err)
	}
}
