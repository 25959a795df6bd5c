// Package witness notes how far the marked packets of a connectivity test get on this host: whether they pass its
// interfaces, and which firewall rule takes them. Set side by side, the notes of two hosts show where a packet was lost.
//
// A packet is marked by the run's witness port. Only a probe that has already failed once is sent from that port.
package witness

import (
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/probe/trace"
)

// maxNotes bounds the memory. A host of 250 on dual stack, whose firewall admits nothing, takes about half as many.
const maxNotes = 40_000

// Step is a leg of a probe's round trip.
type Step string

// The first and last are seen by the host that probes, and the others by the one that answers.
const (
	Sent     Step = "sent"
	Arrived  Step = "arrived"
	Answered Step = "answered"
	Returned Step = "returned"
)

// Event is something that happened to a probe. Without a Rule it passed an interface, and with one the rule took it.
type Event struct {
	Step     Step   `json:"step"`
	Protocol uint8  `json:"protocol"`
	Port     uint16 `json:"port"`
	Rule     string `json:"rule,omitempty"`
	// Command lists the rule, and Hook is where it is.
	Command string     `json:"command,omitempty"`
	Hook    rules.Hook `json:"hook,omitempty"`
	// Chain holds the rule. Unlike Rule, it is the same on hosts that have the same firewall.
	Chain string `json:"chain,omitempty"`
	// Managed says that the rule is one of firewalld's or ufw's.
	Managed bool `json:"managed,omitempty"`
	// OfPlugin says that the rule is one of the network plugin's own.
	OfPlugin bool `json:"of_plugin,omitempty"`
}

// Note is an event, and the hosts at the other end of the probes to which it happened.
type Note struct {
	Event
	Peers []netip.Addr `json:"peers"`
}

// Testimony is all that a witness has to say.
type Testimony struct {
	// Watched is false when the interfaces could not be watched, or there was too much to note. A missing note then means nothing.
	Watched bool   `json:"watched"`
	Notes   []Note `json:"notes"`
	// Suspects are the chains that can drop packets and cannot be traced.
	Suspects []string `json:"suspects"`
}

// Config says what to watch.
type Config struct {
	Port      uint16
	Addresses []netip.Addr
	// Protocols are those that are probed beside TCP and UDP. Their probes begin with two ports as well.
	Protocols []uint8
	// PodPorts is how many ports after Port mark the packets of pods. Each such packet is noted as it is.
	PodPorts uint16
	// InTransit gets the payload of each marked UDP packet that arrives for an address that is not the node's.
	InTransit func(source netip.Addr, payload []byte)
}

// Witness watches from Start until Close.
type Witness struct {
	Config
	tap    *os.File
	tracer *trace.Tracer

	mutex    sync.Mutex
	peers    map[Event]map[netip.Addr]struct{}
	count    int
	passages map[passage]struct{}
	isClosed bool
}

// Start begins to watch. What this host does not allow is left out of the testimony.
func Start(config Config) *Witness {
	w := &Witness{Config: config, peers: map[Event]map[netip.Addr]struct{}{}, passages: map[passage]struct{}{}}
	var matches []trace.Match
	for _, protocol := range append([]uint8{unix.IPPROTO_TCP, unix.IPPROTO_UDP}, config.Protocols...) {
		for port := w.Port; port <= w.Port+w.PodPorts; port++ {
			matches = append(matches, trace.Match{Protocol: protocol, SourcePort: port}, trace.Match{Protocol: protocol, DestinationPort: port})
		}
	}
	w.tracer = trace.Start(matches...)
	if w.tap = openTap(w.Port, w.Port+w.PodPorts); w.tap != nil {
		go w.readTap()
	}
	go func() {
		for w.tracer.Await() && w.drainTrace() {
			time.Sleep(100 * time.Millisecond)
		}
	}()
	return w
}

// SeesInterfaces reports whether packets are seen before the firewall, which InTransit needs.
func (w *Witness) SeesInterfaces() bool { return w.tap != nil }

// drainTrace keeps the kernel's queue of trace events short, and reports whether the witness is still open.
func (w *Witness) drainTrace() bool {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if !w.isClosed {
		w.tracer.Drops()
	}
	return !w.isClosed
}

// note records an event, if the packet is a probe from or to this node. The caller holds the mutex.
func (w *Witness) note(p trace.Packet, event Event) {
	if w.isOfPods(p) {
		return
	}
	isAnswer, peer := p.DestinationPort == w.Port, p.Source
	event.Protocol, event.Port = p.Protocol, p.DestinationPort
	if isAnswer {
		event.Port = p.SourcePort
	}
	switch {
	case slices.Contains(w.Addresses, p.Source):
		event.Step, peer = choose(isAnswer, Answered, Sent), p.Destination
	case slices.Contains(w.Addresses, p.Destination):
		event.Step = choose(isAnswer, Returned, Arrived)
	default:
		return
	}
	if _, noted := w.peers[event][peer]; noted || w.count >= maxNotes {
		return
	}
	if w.peers[event] == nil {
		w.peers[event] = map[netip.Addr]struct{}{}
	}
	w.peers[event][peer] = struct{}{}
	w.count++
}

func choose(isAnswer bool, answer, question Step) Step {
	if isAnswer {
		return answer
	}
	return question
}

// Close stops watching, and returns what was seen. pluginRules are the patterns of the network plugin's own rules.
func (w *Witness) Close(pluginRules []string) Testimony {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.isClosed = true
	for _, drop := range w.tracer.Drops() {
		w.note(drop.Packet, Event{
			Rule: drop.Rule.String(), Command: drop.Rule.ListCommand(), Hook: drop.Rule.Base.Hook, OfPlugin: drop.Rule.IsOneOf(pluginRules),
			Chain: drop.Rule.Chain.String(), Managed: drop.Rule.IsOneOf([]string{"firewalld", "ufw-*", "ufw6-*"}),
		})
	}
	testimony := Testimony{Watched: w.tap != nil && w.count < maxNotes}
	for event, peers := range w.peers {
		note := Note{Event: event}
		for peer := range peers {
			note.Peers = append(note.Peers, peer)
		}
		testimony.Notes = append(testimony.Notes, note)
	}
	for _, address := range w.Addresses {
		for _, chain := range w.tracer.Suspects(address.Is6(), rules.Prerouting, rules.Input, rules.Output) {
			testimony.Suspects = append(testimony.Suspects, chain.String())
		}
	}
	w.tracer.Close()
	if w.tap != nil {
		_ = w.tap.Close()
	}
	return testimony
}
