package peer

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/probe/dial"
	"kube_netprep/modules/kube_netprep/internal/probe/peer/wire"
)

const (
	// A host probes a few peers at a time, so that a large cluster sees no burst.
	peersAtOnce = 4
	longestTurn = 40 * time.Millisecond
	// attempts is how often a target is probed when this host stalls meanwhile.
	attempts = 3
)

// probe is the work on one target.
type probe struct {
	*stack
	target   Target
	services []Service
	outcome  *Outcome
	// carrier is a question that was answered, whose lane and port serve for the MTU and the goodbye.
	carrier *question
	// listener is a port of the target's responder that answered.
	listener uint16
}

func (r *responder) probeAll(order Order) {
	outcomes := make([]Outcome, len(order.Targets))
	byPeer := map[uint16][]*probe{}
	var peers []uint16
	for i, target := range order.Targets {
		outcomes[i] = Outcome{Address: target.Address, Number: target.Number}
		s := r.stackFor(target.Address)
		if s == nil || target.Services < 0 || target.Services >= len(order.Services) {
			continue
		}
		if byPeer[target.Number] == nil {
			peers = append(peers, target.Number)
		}
		byPeer[target.Number] = append(byPeer[target.Number], &probe{stack: s, target: target, services: order.Services[target.Services], outcome: &outcomes[i]})
	}
	var examining sync.WaitGroup
	if r.doctor != nil {
		examining.Go(func() { r.doctor.examine(order.Live) })
	}
	r.inTurns(peersAtOnce, lists.Map(peers, func(peer uint16) func() { return func() { probePeer(byPeer[peer], examining.Wait) } }))
	examining.Wait()
	markUnresolved(outcomes)
	r.outcomes = outcomes
	if r.doctor != nil {
		r.doctor.lookAgain()
	}
}

// inTurns does the jobs a few at a time, and waits for them. A slow one gives up its turn, so that all timeouts overlap.
func (r *responder) inTurns(atOnce int, jobs []func()) {
	var all sync.WaitGroup
	turns := make(chan struct{}, atOnce)
	for _, job := range jobs {
		turns <- struct{}{}
		done := make(chan struct{})
		all.Go(func() {
			job()
			close(done)
		})
		go func() {
			awaitTurn(done, r.timeout)
			<-turns
		}()
	}
	all.Wait()
}

// awaitTurn lets a turn go on, up to the limit, while timers fire late. The host is short of CPU then, and taking on
// more peers would only make that worse.
func awaitTurn(done <-chan struct{}, limit time.Duration) {
	for began := time.Now(); time.Since(began) < limit; {
		due := time.Now().Add(longestTurn)
		select {
		case <-done:
			return
		case <-time.After(longestTurn):
			if time.Since(due) < longestTurn/16 {
				return
			}
		}
	}
}

// probePeer says goodbye only after awaitPods, since the peer must answer and watch until then.
func probePeer(probes []*probe, awaitPods func()) {
	var stacks sync.WaitGroup
	for _, p := range probes {
		stacks.Go(p.run)
	}
	stacks.Wait()
	awaitPods()
	for _, p := range probes {
		p.sayBye()
	}
}

func (p *probe) run() {
	for range attempts {
		*p.outcome = Outcome{Address: p.target.Address, Number: p.target.Number, Began: time.Since(p.ordered).Seconds()}
		before, _ := p.stalls.read()
		p.attempt()
		after, _ := p.stalls.read()
		passed := p.outcome.Failures == nil && p.outcome.Broken == nil && p.outcome.PathMTU == min(p.NIC.MTU, p.target.MTU)
		if p.outcome.Stalled = !passed && after-before > p.timeout/2; !p.outcome.Stalled {
			return
		}
	}
}

func (p *probe) attempt() {
	p.carrier, p.listener = nil, 0
	ends := p.meet()
	if p.probeFlows(); !p.outcome.Answered {
		return
	}
	p.measureMTU()
	if p.target.Pods {
		p.sendPodAddresses()
	}
	for _, end := range ends {
		p.probeTunnel(end)
	}
}

// probeFlows tries all services at once, and a ping, which tells a host with closed ports from one that is not there.
func (p *probe) probeFlows() {
	var connections sync.WaitGroup
	errs := make([]error, len(p.services))
	asked := make([]*question, len(p.services))
	for i, service := range p.services {
		if l := p.lanes[p.keyOf(service)]; l != nil {
			asked[i] = &question{lane: l, to: netip.AddrPortFrom(p.target.addressOf(service), service.Port), kind: wire.Ask}
			if slices.Contains(p.target.Tunnels, service.Tunnel) {
				asked[i].kind = wire.Meet
			}
		}
	}
	datagrams := slices.DeleteFunc(slices.Clone(asked), func(q *question) bool { return q == nil })
	datagrams = append(datagrams, &question{lane: p.lanes[p.pingKey()], to: netip.AddrPortFrom(p.target.TunnelAddress, 0), kind: wire.Ask, optional: slices.ContainsFunc(datagrams, p.takesPodsWay)})
	for i, service := range p.services {
		if service.Protocol == unix.IPPROTO_TCP {
			p.dialing <- struct{}{}
			connections.Go(func() {
				errs[i] = p.probeTCP(p.target, service)
				<-p.dialing
			})
		}
	}
	p.ask(p.target.Number, datagrams...)
	connections.Wait()

	p.outcome.Answered = slices.ContainsFunc(datagrams, func(q *question) bool { return q.answered })
	p.carrier, _ = lists.Find(datagrams, func(q *question) bool { return q.answered && p.takesPodsWay(q) })
	for i, service := range p.services {
		switch q := asked[i]; {
		case q != nil && !q.answered:
			p.outcome.Failures = append(p.outcome.Failures, Failure{i, cmp.Or(dial.SymptomOf(q.err), node.NoAnswer)})
		case errs[i] != nil:
			p.outcome.Failures = append(p.outcome.Failures, Failure{i, dial.SymptomOf(errs[i])})
		case service.Protocol == unix.IPPROTO_TCP:
			p.outcome.Answered = true
			if !service.Foreign {
				p.listener = cmp.Or(p.listener, service.Port)
			}
		}
	}
}

// takesPodsWay reports whether a question goes where pod traffic does, so that it can measure the MTU for that.
func (p *probe) takesPodsWay(q *question) bool { return q.to.Addr() == p.target.TunnelAddress }

func (t Target) addressOf(service Service) netip.Addr {
	if service.Tunnel != "" {
		return t.TunnelAddress
	}
	return t.Address
}

// sayBye lets the target stop without waiting. If it is lost, the target waits a little longer.
func (p *probe) sayBye() {
	bye := p.secret.Seal(wire.Message{Kind: wire.Bye, From: p.number, To: p.target.Number})
	if p.carrier != nil {
		_ = p.carrier.lane.send(p.carrier.to, p.plainPort, bye)
		return
	}
	if p.listener == 0 {
		// The way there may be open although no answer comes back.
		_ = p.lanes[p.pingKey()].send(netip.AddrPortFrom(p.target.TunnelAddress, 0), p.plainPort, bye)
		return
	}
	test := p.tcpTest(0, netip.AddrPortFrom(p.target.Address, p.listener))
	test.Talk = func(conn net.Conn) error {
		if _, err := conn.Write(bye); err != nil {
			return err
		}
		// The target hangs up once it has read the message, which a reset from here could overtake.
		_, err := conn.Read(make([]byte, 1))
		return err
	}
	_ = test.TryFor(p.timeout)
}

// markUnresolved finds the silent targets whose packets never left because ARP or neighbour discovery got no answer.
func markUnresolved(outcomes []Outcome) {
	if !slices.ContainsFunc(outcomes, func(o Outcome) bool { return !o.Answered }) {
		return
	}
	neighbours, _ := netlink.NeighList(0, unix.AF_UNSPEC)
	for i, outcome := range outcomes {
		if outcome.Answered {
			continue
		}
		if hop, err := nextHop(outcome.Address); err == nil {
			outcomes[i].Unresolved = slices.ContainsFunc(neighbours, func(n netlink.Neigh) bool {
				return n.IP.Equal(hop.AsSlice()) && n.State&(netlink.NUD_INCOMPLETE|netlink.NUD_FAILED) != 0
			})
		}
	}
}

// nextHop is the router that leads to the address, or the address itself on a shared network.
func nextHop(address netip.Addr) (netip.Addr, error) {
	routes, err := netlink.RouteGet(address.AsSlice())
	if err != nil || len(routes) == 0 {
		return address, err
	}
	if router, has := netip.AddrFromSlice(routes[0].Gw); has {
		return router.Unmap(), nil
	}
	return address, nil
}
