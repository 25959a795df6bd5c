// Package trace names the firewall rule that took a packet.
//
// It adds an nft table that marks the chosen packets for tracing and decides nothing. The table has the owner flag: it
// belongs to our socket, so it survives "nft flush ruleset" and is gone when the process ends, even by SIGKILL. Tracing
// starts no program and loads no module. It cannot see into legacy iptables, and the flag needs Linux 5.12. Suspects
// serves in both cases.
package trace

import (
	"errors"
	"fmt"

	"github.com/mdlayher/netlink"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/nfnl"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/ruleset"
)

// Drop is a packet that the firewall dropped or rejected, or handed to a queue.
type Drop struct {
	// Packet is as the rule saw it, and so after any address translation.
	Packet Packet
	Rule   rules.Place
}

// Tracer watches packets in the network namespace of the thread that started it. It is for one goroutine at a time.
type Tracer struct {
	// Blind says why nft rules cannot be traced here. It is nil when they can, and when the host can have none.
	Blind error

	matches []Match
	rules   *ruleset.Reader
	owner   *nfnl.Conn
	events  *netlink.Conn
	// journeys holds the packets under way, by the kernel's trace id.
	journeys map[uint32]journey
	named    map[place]rules.Place
	drops    []Drop
}

// Start traces the packets that any of the matches describes, whether the host receives, forwards or sends them.
// Where that is not possible the Tracer is Blind, sees no drop, and still has Suspects.
func Start(matches ...Match) *Tracer {
	t := &Tracer{matches: matches, journeys: map[uint32]journey{}, named: map[place]rules.Place{}}
	var err error
	if t.rules, err = ruleset.Open(); err == nil {
		err = t.begin()
	}
	if err != nil && !errors.Is(err, ruleset.ErrNoNFTables) {
		t.Blind = fmt.Errorf("packets cannot be traced here: %w", err)
	}
	return t
}

func (t *Tracer) begin() (err error) {
	if t.events, err = listen(); err != nil {
		return err
	}
	if t.owner, err = nfnl.Open(); err != nil {
		return err
	}
	return addTable(t.owner, t.matches)
}

// Close removes the table.
func (t *Tracer) Close() {
	if t.owner != nil {
		t.owner.Close()
	}
	if t.events != nil {
		_ = t.events.Close()
	}
	if t.rules != nil {
		t.rules.Close()
	}
}

// Drops returns what has been taken since Start, oldest first and without repeats. It does not wait.
// The kernel keeps some thousands of events between two calls, and discards the rest.
func (t *Tracer) Drops() []Drop {
	if t.events != nil {
		t.readEvents()
	}
	return t.drops
}

// Taker returns the rule that took the first dropped packet that the match describes.
func (t *Tracer) Taker(match Match) (rules.Place, bool) {
	for _, drop := range t.Drops() {
		if match.Describes(drop.Packet) {
			return drop.Rule, true
		}
	}
	return rules.Place{}, false
}

// Suspects lists the likely chains for a packet that was lost although no Drop shows it: those at the hooks that can
// drop packets and that the trace cannot see into. When there is none, the host's firewall did not take the packet.
func (t *Tracer) Suspects(ipv6 bool, hooks ...rules.Hook) []rules.ChainName {
	var untraced []rules.ChainName
	if t.Blind != nil && t.rules != nil {
		untraced, _ = t.rules.BaseChains()
	}
	return ruleset.Refusing(ruleset.Path{IPv6: ipv6, Hooks: hooks}, untraced...)
}
