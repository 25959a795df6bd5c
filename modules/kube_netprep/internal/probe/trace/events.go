package trace

import (
	"cmp"
	"errors"
	"slices"
	"syscall"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/nfnl"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/ruleset"
	"kube_netprep/modules/kube_netprep/internal/lists"
)

// The limits hold when somebody floods a traced port.
const (
	bufferSize     = 4 << 20
	eventsPerRead  = 20_000
	mostRemembered = 4096
)

// journey is a packet in a base chain. The kernel shows its headers only with the first event there.
type journey struct {
	packet Packet
	base   string
}

// place is a rule as an event gives it. A policy has no handle.
type place struct {
	family, table, base, chain string
	handle                     uint64
}

func listen() (*netlink.Conn, error) {
	events, err := netlink.Dial(unix.NETLINK_NETFILTER, &netlink.Config{Groups: 1 << (unix.NFNLGRP_NFTRACE - 1)})
	if err != nil {
		return nil, err
	}
	// A smaller buffer only loses events sooner.
	_ = events.SetReadBuffer(bufferSize)
	return events, nil
}

// Await returns once Drops has an event to read, or false when none can come. Any goroutine may call it.
func (t *Tracer) Await() bool {
	if t.events == nil {
		return false
	}
	socket, err := t.events.SyscallConn()
	return err == nil && socket.Read(func(fd uintptr) bool {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		return ready != 0
	}) == nil
}

// readEvents reads past the library, which can only wait for an event and not ask whether there is one.
func (t *Tracer) readEvents() {
	socket, err := t.events.SyscallConn()
	if err != nil {
		return
	}
	buffer := make([]byte, 16<<10)
	_ = socket.Control(func(fd uintptr) {
		for range eventsPerRead {
			size, _, err := unix.Recvfrom(int(fd), buffer, unix.MSG_DONTWAIT)
			if errors.Is(err, unix.ENOBUFS) {
				// Events were lost, so an id may by now stand for another packet.
				clear(t.journeys)
				continue
			}
			if err != nil {
				return
			}
			messages, _ := syscall.ParseNetlinkMessage(buffer[:size])
			for _, m := range messages {
				if m.Header.Type == unix.NFNL_SUBSYS_NFTABLES<<8|unix.NFT_MSG_TRACE && len(m.Data) > 4 {
					t.note(m.Data[0], m.Data[4:])
				}
			}
		}
	})
}

func (t *Tracer) note(family uint8, event nfnl.Attributes) {
	id, chain := event.Get(unix.NFTA_TRACE_ID).Number(), event.Get(unix.NFTA_TRACE_CHAIN).Text()
	if network := event.Get(unix.NFTA_TRACE_NETWORK_HEADER); network != nil {
		if len(t.journeys) >= mostRemembered {
			clear(t.journeys)
		}
		t.journeys[id] = journey{parsePacket(network, event.Get(unix.NFTA_TRACE_TRANSPORT_HEADER)), chain}
	}

	var verdict nfnl.Attributes
	at := place{family: ruleset.FamilyName(family), table: event.Get(unix.NFTA_TRACE_TABLE).Text(), chain: chain}
	switch event.Get(unix.NFTA_TRACE_TYPE).Number() {
	case unix.NFT_TRACETYPE_POLICY:
		verdict = event.Get(unix.NFTA_TRACE_POLICY)
	case unix.NFT_TRACETYPE_RULE:
		verdict = event.Get(unix.NFTA_TRACE_VERDICT).Get(unix.NFTA_VERDICT_CODE)
		at.handle = event.Get(unix.NFTA_TRACE_RULE_HANDLE).Number64()
	}
	// The upper bits hold the number of a queue.
	code := uint8(verdict.Number())
	if verdict == nil || code != rules.VerdictDrop && code != rules.VerdictQueue {
		return
	}
	// An operator may be tracing other packets at the same time.
	way, known := t.journeys[id]
	if !known || !slices.ContainsFunc(t.matches, func(m Match) bool { return m.Describes(way.packet) }) {
		return
	}
	at.base = way.base
	if _, named := t.named[at]; !named {
		t.named[at] = t.name(at)
	}
	if drop := (Drop{way.packet, t.named[at]}); len(t.drops) < mostRemembered && !slices.Contains(t.drops, drop) {
		t.drops = append(t.drops, drop)
	}
}

// name looks the rule up. If it is gone already, what the event said is still true.
func (t *Tracer) name(at place) rules.Place {
	base := rules.ChainName{Family: at.family, Table: at.table, Name: at.base, Program: "nft"}
	chains, _ := t.rules.BaseChains()
	for _, chain := range chains {
		if chain.Family == at.family && chain.Table == at.table && chain.Name == at.base {
			base = chain
		}
	}
	taker := rules.Place{Chain: base.Beside(at.chain), Base: base, Label: rules.Label{Handle: at.handle}, Verdict: "drop"}
	listed, _ := t.rules.Rules(taker.Chain)
	if rule, found := lists.Find(listed, func(r ruleset.Rule) bool { return r.Handle == at.handle }); found {
		taker.Label, taker.Verdict = rule.Label, cmp.Or(rule.Verdict, taker.Verdict)
	}
	return taker
}
