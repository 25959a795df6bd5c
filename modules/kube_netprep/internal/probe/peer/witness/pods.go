package witness

import (
	"net"
	"net/netip"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/live"
	"kube_netprep/modules/kube_netprep/internal/probe/trace"
)

// maxPassages bounds the report. Masquerading may give a real connection one of the marked ports.
const maxPassages = 4096

// passage is a packet of a pod at an interface.
type passage struct {
	trace.Packet
	link    int
	leaving bool
}

func (w *Witness) isOfPods(p trace.Packet) bool {
	return slices.ContainsFunc([]uint16{p.SourcePort, p.DestinationPort}, func(port uint16) bool { return port > w.Port && port <= w.Port+w.PodPorts })
}

// Testify adds what was seen of the pods' packets to the examination. It must come before Close.
func (w *Witness) Testify(e *live.Examination, ipv6 ...bool) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	sighting := func(p trace.Packet) live.Sighting {
		return live.Sighting{Protocol: p.Protocol, From: netip.AddrPortFrom(p.Source, p.SourcePort), To: netip.AddrPortFrom(p.Destination, p.DestinationPort)}
	}
	for _, drop := range w.tracer.Drops() {
		if s := sighting(drop.Packet); w.isOfPods(drop.Packet) {
			s.Rule = &drop.Rule
			e.Sightings = append(e.Sightings, s)
		}
	}
	names := map[int]string{}
	if len(w.passages) > 0 {
		links, _ := net.Interfaces() // An interface that has gone stays without a name.
		for _, link := range links {
			names[link.Index] = link.Name
		}
	}
	for p := range w.passages {
		s := sighting(p.Packet)
		s.Link, s.Leaving = names[p.link], p.leaving
		e.Sightings = append(e.Sightings, s)
	}
	e.Watched = w.tap != nil && len(w.passages) < maxPassages
	for _, stack := range ipv6 {
		chains := w.tracer.Suspects(stack, rules.Prerouting, rules.Input, rules.Forward, rules.Output, rules.Postrouting)
		e.Untraced = append(e.Untraced, lists.Map(chains, rules.ChainName.String)...)
	}
}
