package peer

import (
	"crypto/rand"
	"errors"
	"io"
	"net/netip"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/host/kubernetes"
	"kube_netprep/modules/kube_netprep/internal/host/netns"
	"kube_netprep/modules/kube_netprep/internal/host/running"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/live"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/probe/dial"
	"kube_netprep/modules/kube_netprep/internal/probe/peer/wire"
)

// The ports of a run, counted from the plain port, at which the anchors listen. The witness port follows it, and then
// those that mark the pods' attempts. A Service changes a packet's destination, so each has a source port of its own.
const (
	directPort = 2 + iota
	apiPort
	dnsPort
	requestedPort
	lookupPort
	// ownPodPort is where each pod listens for a moment, for its own node.
	ownPodPort
	portsOfARun

	podPorts = ownPodPort - directPort
)

// mostAnchors is how many pods of a node are tried before a NetworkPolicy is taken to stop them all.
const mostAnchors = 3

// Consultation is what the doctor's first visit brings.
type Consultation struct {
	// Host is the node's name in the inventory.
	Host string `json:"host"`
	live.Request
}

// LiveHost is what the doctor's first visit learns.
type LiveHost struct {
	Card     live.Card   `json:"card"`
	Digest   live.Digest `json:"digest"`
	IsServer bool        `json:"is_server"`
}

// examiner is the doctor's part of a responder.
type examiner struct {
	*responder
	request live.Request
	order   live.Order
	// first and last are its looks at the node. They are the same while nothing is in doubt.
	first, last *live.View
	anchors     []anchor
	closers     []io.Closer

	mutex sync.Mutex
	seen  live.Examination
	// watched holds the peers and pods whose attempts are sent from the marked ports.
	watched map[string]bool
}

// anchor is a pod from which the responder connects. Without a namespace it is the node itself.
type anchor struct {
	live.Pod
	space *netns.Namespace
}

// newExaminer looks at the node, and sets the connectivity test to try what it finds there.
func newExaminer(l *launch) (e *examiner, err error) {
	// The Services of a large cluster take more than the connectivity test ever does.
	debug.SetMemoryLimit(64 << 20)
	view := running.Observe(l.Visit.Doctor.Host)
	l.Input = liveInput(view, l.Input.Waived)
	l.Host, err = describe(l.Input)
	return &examiner{request: l.Visit.Doctor.Request, first: view, last: view, watched: map[string]bool{}}, err
}

// liveInput is InputOf for what runs.
func liveInput(v *live.View, waived []node.Code) Input {
	// A product UUID is no matter of the network once the nodes have joined, and a container's is not compared.
	in := Input{Addresses: v.Addresses, Waived: waived, InUse: true, InContainer: true, PluginRules: v.Plugin.Row().Pods.OwnRules}
	in.Pods = Pods{RunsPods: v.IsNode(), KnowsPlugin: v.Plugin.Name != ""}
	if !v.IsNode() {
		return in
	}
	// Like etcd, kubelet must be reached by the servers alone.
	in.Flows = []node.Flow{{Protocol: node.TCP, Ports: portsOf(catalog.KubeletPort), From: node.FromEtcdClients, NeededBy: []string{"kubelet"}}}
	for _, found := range v.Tunnels {
		if found.Local.IsValid() && !found.Local.IsUnspecified() {
			in.TunnelAddresses = append(in.TunnelAddresses, found.Local)
		}
		kind, _ := lists.Find(catalog.Tunnels, func(t catalog.Tunnel) bool { return t.Kind == found.Kind })
		// WireGuard's port is not read, so only the pods test it.
		if !found.Up || kind.Protocol == node.UDP && found.Port == 0 || slices.Contains(in.Loaded, found.Kind) {
			continue
		}
		in.Loaded = append(in.Loaded, found.Kind)
		in.Tunnels = append(in.Tunnels, node.Tunnel{Kind: kind.Kind, Protocol: kind.Protocol, Port: found.Port, OverheadIPv4: kind.OverheadIPv4, OverheadIPv6: kind.OverheadIPv6})
		in.Flows = append(in.Flows, node.Flow{Protocol: kind.Protocol, Ports: portsOf(int(found.Port)), From: node.FromNodes})
	}
	return in
}

func portsOf(port int) node.Ports {
	if port == 0 {
		return nil
	}
	return node.Ports{{First: port, Last: port}}
}

// open starts to listen in a few pods. They are of different namespaces where it can be, since a policy mostly covers one.
func (e *examiner) open() *LiveHost {
	byNamespace := lists.GroupBy(e.first.Pods, func(p live.Pod) string { namespace, _, _ := strings.Cut(p.Name, "/"); return namespace })
	for round := 0; round < len(e.first.Pods) && len(e.anchors) < mostAnchors; round++ {
		for _, pods := range byNamespace {
			if round < len(pods) && len(e.anchors) < mostAnchors && pods[round].Flaw == "" && running.IsPlain(pods[round]) {
				e.anchorIn(pods[round])
			}
		}
	}
	return &LiveHost{Card: e.card(), Digest: e.first.Digest(), IsServer: e.first.Programs[kubernetes.APIServer] != ""}
}

func (e *examiner) anchorIn(pod live.Pod) {
	space, err := netns.Open(pod.Space)
	if err != nil {
		return
	}
	for _, address := range pod.Addresses {
		at := dial.End{Space: space, At: netip.AddrPortFrom(address, e.plainPort)}
		stream, errStream := e.answerTCP(at)
		if errStream == nil {
			e.closers = append(e.closers, stream)
		}
		datagrams, errDatagrams := e.answerUDP(at)
		if errDatagrams == nil {
			e.closers = append(e.closers, datagrams)
		}
		if errStream != nil || errDatagrams != nil {
			space.Close()
			return
		}
	}
	e.anchors = append(e.anchors, anchor{pod, space})
}

func (e *examiner) card() live.Card {
	return e.first.Card(e.number, lists.Map(e.anchors, func(a anchor) live.Pod { return a.Pod }))
}

func (e *examiner) close() {
	for _, closer := range e.closers {
		_ = closer.Close()
	}
	for _, a := range e.anchors {
		a.space.Close()
	}
}

// examine makes every trial, and again if the node's Services changed under those that failed.
func (e *examiner) examine(order live.Order) {
	if e.order = order; !e.first.IsNode() {
		return
	}
	for range attempts {
		e.seen = live.Examination{}
		before, _ := e.stalls.read()
		view := e.last
		var rows sync.WaitGroup
		for _, try := range []func(*live.View){e.tryOwnPods, e.tryPeers, e.tryAPI, e.tryDNS, e.tryRequested} {
			rows.Go(func() { try(view) })
		}
		rows.Wait()
		if !e.anyFailed() {
			return
		}
		after, _ := e.stalls.read()
		e.last, e.seen.Starved = running.Observe(view.Host), after-before > e.timeout/2
		if slices.Equal(endpointsOf(view), endpointsOf(e.last)) {
			return
		}
	}
}

func (e *examiner) anyFailed() bool {
	return slices.ContainsFunc(e.seen.Trials, func(t live.Trial) bool { return !t.Passed })
}

// endpointsOf are those that the trials depend on.
func endpointsOf(v *live.View) []netip.AddrPort {
	api, _ := v.API()
	dns, _ := v.DNSService()
	return slices.Concat(api.Endpoints, dns.Endpoints)
}

// lookAgain gives the cluster time to settle, if anything looks wrong. kube-proxy and the plugins need a second or two.
func (e *examiner) lookAgain() {
	if !e.first.IsNode() || !e.last.Suspicious(e.order) && !slices.ContainsFunc(e.seen.Trials, live.Trial.AskedDNSServerInVain) {
		return
	}
	settled := e.ordered.Add(e.timeout * 3 / 2)
	missed := e.first.Programs[catalog.KubeProxy] == "" && !e.first.Agent.EmbedsProxy && len(e.first.Proxies) > 0
	for missed && !e.seen.SawProxy && time.Until(settled) > time.Second {
		time.Sleep(time.Second)
		e.seen.SawProxy = running.Observe(e.first.Host).Programs[catalog.KubeProxy] == live.Running
	}
	time.Sleep(time.Until(settled))
	e.last = running.Observe(e.first.Host)
}

func (e *examiner) conclude() *live.Report {
	// An anchor that has ended since explains why a peer could not reach it.
	if e.first == e.last && slices.ContainsFunc(e.anchors, func(a anchor) bool { return running.HasEnded(a.Pod) }) {
		e.last = running.Observe(e.first.Host)
	}
	e.witness.Testify(&e.seen, lists.Map(e.first.Addresses, netip.Addr.Is6)...)
	return live.NewReport(e.first, e.last, e.card(), e.order, e.seen)
}

// Consult is the doctor on this node alone.
func Consult(request live.Request, timeout time.Duration) (live.Diagnosis, error) {
	if os.Geteuid() != 0 {
		return live.Diagnosis{}, errors.New("the doctor needs root: run it with sudo")
	}
	host, _ := os.Hostname() // A host without a name is reported without one.
	l := launch{Visit: Visit{Secret: wire.Secret(rand.Text()), Number: 1, Timeout: timeout.Seconds(), Doctor: &Consultation{host, request}}}
	doctor, _ := newExaminer(&l) // Only the connectivity test needs the host's description.
	l.Host.Stacks = nil
	r := newResponder(l, doctor)
	if err := r.open(&l.Host); err != nil {
		return live.Diagnosis{}, err
	}
	go r.stalls.watch()
	r.begin(Order{Live: live.Order{Buckets: l.Host.Live.Digest.Doubts}})
	r.probing.Wait()
	report := doctor.conclude()
	r.close()
	return live.Diagnose(live.Case{Reports: []*live.Report{report}, Request: request, Alone: true}), nil
}
