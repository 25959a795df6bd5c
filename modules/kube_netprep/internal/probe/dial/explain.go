package dial

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/probe/trace"
)

// Loss is why a test failed, as far as this host can tell. At most one of Rule, Detour and Suspects is set.
type Loss struct {
	Symptom node.Symptom
	// Rule took a packet of the connection, or else, with Discovery, one of the IPv6 neighbour discovery before it.
	Rule      *rules.Place
	Discovery bool
	// Detour says that the host's routes lead elsewhere, so that no packet was sent.
	Detour *node.Detour
	// Suspects are the chains on the way that can drop packets and could not be traced.
	Suspects []rules.ChainName
}

// Run makes the tests side by side, and returns a loss for each, which is nil where it worked.
//
// The first round runs without a trace, and waits for the first patience. Each later round traces the tests whose loss
// is not explained yet. The rule is found by the test's addresses, so its source needs one.
func Run(tests []Test, first time.Duration, traced ...time.Duration) []*Loss {
	losses := make([]*Loss, len(tests))
	var open []int
	for i, t := range tests {
		if losses[i] = (&Loss{Detour: t.Detour()}); losses[i].Detour == nil {
			open = append(open, i)
		}
	}
	if open = round(tests, losses, open, first, nil); len(open) == 0 || len(traced) == 0 {
		return losses
	}
	matches := []trace.Match{{Protocol: unix.IPPROTO_ICMPV6}}
	for _, i := range open {
		matches = append(matches, tests[i].packets()...)
	}
	tracer := trace.Start(matches...)
	defer tracer.Close()

	// A queue may well hand its packet back.
	hopeless := func(t Test) bool { rule := t.taker(tracer); return rule != nil && rule.Verdict != "queue" }
	for _, patience := range traced {
		open = slices.DeleteFunc(round(tests, losses, open, patience, hopeless), func(i int) bool {
			return tests[i].Explain(tracer, losses[i])
		})
	}
	return losses
}

// round tries the open tests, and returns those that failed. It gives up early on one that hopeless reports.
func round(tests []Test, losses []*Loss, open []int, patience time.Duration, hopeless func(Test) bool) []int {
	type ending struct {
		test  int
		err   error
		crash any
	}
	finished := make(chan ending, len(open))
	pending := map[int]context.CancelFunc{}
	for _, i := range open {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		pending[i] = cancel
		go func() {
			defer cancel()
			var err error
			defer func() { finished <- ending{i, err, recover()} }()
			err = tests[i].Try(ctx)
		}()
	}
	look := time.NewTicker(5 * time.Millisecond)
	defer look.Stop()
	for len(pending) > 0 {
		select {
		case ended := <-finished:
			if ended.crash != nil {
				// Only on the caller's goroutine does it become a result.
				panic(ended.crash)
			}
			delete(pending, ended.test)
			switch symptom, loss := SymptomOf(ended.err), losses[ended.test]; {
			case symptom == "":
				losses[ended.test] = nil
			// The kernel limits its refusals, so that of an earlier round stands.
			case symptom != node.NoAnswer || loss.Symptom == "":
				loss.Symptom = symptom
			}
		case <-look.C:
			for i, cancel := range pending {
				if hopeless != nil && hopeless(tests[i]) {
					cancel()
				}
			}
		}
	}
	return slices.DeleteFunc(open, func(i int) bool { return losses[i] == nil })
}

// Explain fills in what the tracer has seen of the test's packets, and reports whether that explains the loss.
func (t Test) Explain(tracer *trace.Tracer, loss *Loss) bool {
	ipv6 := t.To.At.Addr().Is6()
	if loss.Rule = t.taker(tracer); loss.Rule == nil && ipv6 {
		loss.Rule = t.discoveryTaker(tracer)
		loss.Discovery = loss.Rule != nil
	}
	if loss.Rule == nil {
		loss.Suspects = tracer.Suspects(ipv6, t.hooks()...)
	}
	return loss.Rule != nil || len(loss.Suspects) > 0
}

// packets describes both directions of the connection.
func (t Test) packets() []trace.Match {
	client, server := t.From.At, t.To.At
	return []trace.Match{
		{Protocol: t.Protocol, Source: client.Addr(), SourcePort: client.Port(), Destination: server.Addr(), DestinationPort: server.Port()},
		{Protocol: t.Protocol, Source: server.Addr(), SourcePort: server.Port(), Destination: client.Addr(), DestinationPort: client.Port()},
	}
}

func (t Test) taker(tracer *trace.Tracer) *rules.Place {
	for _, match := range t.packets() {
		if rule, taken := tracer.Taker(match); taken {
			return &rule
		}
	}
	return nil
}

// discoveryTaker returns the rule that keeps the host and the test's ends from learning each other's MAC address.
func (t Test) discoveryTaker(tracer *trace.Tracer) *rules.Place {
	const solicitation, advertisement = 135, 136
	ours := append([]netip.Addr{t.From.At.Addr(), t.To.At.Addr()}, t.Gateways...)
	for _, drop := range tracer.Drops() {
		if p := drop.Packet; (p.ICMPType == solicitation || p.ICMPType == advertisement) && slices.Contains(ours, p.Source) {
			return &drop.Rule
		}
	}
	return nil
}

// hooks are those that the connection passes. Every IPv6 connection also needs neighbour discovery with the host.
func (t Test) hooks() []rules.Hook {
	hooks := []rules.Hook{rules.Prerouting, rules.Postrouting}
	forwarded := t.From.Space != nil && t.To.Space != nil
	if forwarded {
		hooks = append(hooks, rules.Forward)
	}
	if !forwarded || t.To.At.Addr().Is6() {
		hooks = append(hooks, rules.Input, rules.Output)
	}
	return hooks
}

// Detour asks the kernel for the route of each direction that leads to an end with a Link, and says where it leads
// instead. So no packet for a pod leaves the host.
func (t Test) Detour() *node.Detour {
	return cmp.Or(detour(t.From, t.To), detour(t.To, t.From))
}

func detour(sender, receiver End) *node.Detour {
	if receiver.Link == 0 {
		return nil
	}
	from, to := sender.At.Addr(), receiver.At.Addr()
	routes, err := netlink.RouteGetWithOptions(to.AsSlice(), &netlink.RouteGetOptions{SrcAddr: from.AsSlice(), IifIndex: sender.Link})
	if err != nil {
		return &node.Detour{From: from, To: to, Refusal: err.Error()}
	}
	if len(routes) == 0 || routes[0].LinkIndex == receiver.Link {
		return nil
	}
	found := &node.Detour{From: from, To: to, Table: routes[0].Table}
	if link, err := netlink.LinkByIndex(routes[0].LinkIndex); err == nil {
		found.Link = link.Attrs().Name
	}
	return found
}
