package peer

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/probe/dial"
	"kube_netprep/modules/kube_netprep/internal/probe/peer/wire"
)

const (
	// ladderSteps is how many sizes a round of the search tries.
	ladderSteps = 12
	// confirmations is how many rounds must lose the next larger size, so that chance loss is not taken for a limit.
	confirmations = 4
)

// measureMTU finds the largest packet that reaches the target whole, up to what both interfaces claim.
func (p *probe) measureMTU() {
	if p.carrier == nil {
		p.outcome.Gaps = append(p.outcome.Gaps, p.gap(mtuCheck, "the path MTU", "neither a ping nor a UDP port gets an answer", "Allow ping between the nodes."))
		return
	}
	claimed := min(p.NIC.MTU, p.target.MTU)
	smallest := ipHeaderSize(p.Address) + headerSize + wire.Size
	size, isSure := searchMTU(smallest, claimed, p.trySizes)
	if !isSure {
		p.outcome.Gaps = append(p.outcome.Gaps, p.gap(mtuCheck, "the path MTU", "too many packets of all sizes were lost", "Look for packet loss between these hosts."))
		return
	}
	p.outcome.PathMTU = size
	p.outcome.Signalled = size < claimed && p.knownMTU() <= size
}

// searchMTU narrows down the largest size that passes. try returns the largest of the sizes that did, or 0.
// Each round also tries the size that is known to pass, so a round that loses everything proves nothing.
func searchMTU(good, claimed int, try func(sizes []int) int) (size int, isSure bool) {
	sizes := []int{claimed, good}
	for confirmed, silent := 0, 0; silent < rounds; {
		largest := try(sizes)
		switch {
		case largest >= claimed:
			return claimed, true
		case largest == 0:
			silent++
			continue
		case largest > good:
			good, confirmed = largest, 0
		case slices.Contains(sizes, good+1):
			if confirmed++; confirmed == confirmations {
				return good, true
			}
		}
		ceiling := claimed
		for _, lost := range sizes {
			if lost > good {
				ceiling = min(ceiling, lost)
			}
		}
		sizes = []int{claimed}
		for step := ladderSteps; step >= 0; step-- {
			sizes = append(sizes, good+1+(ceiling-good-1)*step/ladderSteps)
		}
		sizes = slices.Compact(append(sizes, good))
	}
	return good, false
}

// trySizes sends the largest first. When the last has its answer, the others have had their chance.
func (p *probe) trySizes(sizes []int) int {
	asked := make([]*question, len(sizes))
	for i, size := range sizes {
		asked[i] = &question{lane: p.carrier.lane, to: p.carrier.to, kind: wire.Ask, size: size}
	}
	c := p.converse(p.target.Number, asked...)
	defer c.end()
	c.send(p.plainPort)
	if c.await(p.timeout/rounds, func() bool { return asked[0].answered || asked[len(asked)-1].answered }) {
		c.await(min(p.timeout/rounds, 100*time.Millisecond), func() bool { return asked[0].answered })
	}
	for _, q := range asked {
		if q.answered {
			return q.size
		}
	}
	return 0
}

// knownMTU is what the kernel believes of the path, from its routes and from the routers' ICMP errors.
func (p *probe) knownMTU() int {
	known := p.NIC.MTU
	from, to := netip.AddrPortFrom(p.TunnelAddress, 0), netip.AddrPortFrom(p.target.TunnelAddress, p.plainPort)
	conn, err := dial.Test{Protocol: dial.UDP, From: dial.End{At: from}, To: dial.End{At: to}}.Connect(context.Background())
	if err != nil {
		return known
	}
	defer func() { _ = conn.Close() }()
	level, option := unix.IPPROTO_IP, unix.IP_MTU
	if p.Address.Is6() {
		level, option = unix.IPPROTO_IPV6, unix.IPV6_MTU
	}
	_ = control(conn.(*net.UDPConn), func(fd int) error {
		mtu, err := unix.GetsockoptInt(fd, level, option)
		if err == nil {
			known = mtu
		}
		return err
	})
	return known
}
