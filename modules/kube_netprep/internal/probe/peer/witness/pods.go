package witness

import (
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/ruleset"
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
	if len(e.Untraced) > 0 && len(w.passages) > 0 {
		e.Sightings = append(e.Sightings, w.readTakers()...)
	}
}

func sighting(p trace.Packet) live.Sighting {
	return live.Sighting{Protocol: p.Protocol, From: netip.AddrPortFrom(p.Source, p.SourcePort), To: netip.AddrPortFrom(p.Destination, p.DestinationPort)}
}

// readTakers finds by reading the rules what no trace can show, as in legacy iptables. It looks only at the first of the
// pods' ports, whose packets keep their addresses.
func (w *Witness) readTakers() (taken []live.Sighting) {
	bases, judged := ruleset.Snapshot(netfilter.Observe()).Bases, map[trace.Packet]bool{}
	for p := range w.passages {
		if p.leaving || p.SourcePort != w.Port+1 || judged[p.Packet] {
			continue
		}
		in, errIn := netlink.LinkByIndex(p.link)
		if errIn == nil && in.Attrs().MasterIndex != 0 {
			in, errIn = netlink.LinkByIndex(in.Attrs().MasterIndex)
		}
		routes, errOut := netlink.RouteGet(p.Destination.AsSlice())
		if judged[p.Packet] = true; errIn != nil || errOut != nil || len(routes) == 0 {
			continue
		}
		one := func(address netip.Addr) netip.Prefix { return netip.PrefixFrom(address, address.BitLen()) }
		c := rules.Connection{
			IPv6: p.Source.Is6(), Protocol: p.Protocol, Ports: rules.Numbers(int(p.DestinationPort), int(p.DestinationPort)),
			Peers: [][]netip.Prefix{{one(p.Source)}}, Other: one(p.Destination), In: linkOf(in),
		}
		if out, err := netlink.LinkByIndex(routes[0].LinkIndex); err == nil && routes[0].Type != unix.RTN_LOCAL {
			c.Out = linkOf(out)
		}
		if denial, found := lists.Find(rules.Judge(bases, c, nil).Denials, func(d rules.Denial) bool { return d.Certain }); found {
			s := sighting(p.Packet)
			s.Rule = &denial.Place
			taken = append(taken, s)
		}
	}
	return taken
}

func linkOf(link netlink.Link) *rules.Link {
	return &rules.Link{Names: []string{link.Attrs().Name}, Index: link.Attrs().Index}
}
