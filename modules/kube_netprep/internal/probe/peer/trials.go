package peer

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/vishvananda/netlink"

	"kube_netprep/modules/kube_netprep/internal/host/netns"
	"kube_netprep/modules/kube_netprep/internal/host/running"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/live"
	"kube_netprep/modules/kube_netprep/internal/probe/dial"
	"kube_netprep/modules/kube_netprep/internal/probe/peer/wire"
)

const (
	podsAtOnce = 8
	// mostWatched keeps the reports small when everything fails. A few failures show the cause as well as all do.
	mostWatched = 8
	// grace lets the other attempts meet their rules, once one has passed.
	grace = 100 * time.Millisecond
)

// row is a trial that is yet to be made. It passes when one of its ways does.
type row struct {
	live.Trial
	ways []way
	// port marks its attempts.
	port uint16
}

// way is a test, and what the report says of it if it fails.
type way struct {
	dial.Test
	live.Attempt
}

// from makes the way from an anchor to a target.
func from(a anchor, protocol uint8, to netip.AddrPort, target string, talk dial.Talk) way {
	w := way{Attempt: live.Attempt{Protocol: protocol, To: to, Target: target}}
	source := a.Address(to.Addr().Is6())
	if a.space != nil {
		w.Source = a.String()
	} else if routes, err := netlink.RouteGet(to.Addr().AsSlice()); err == nil && len(routes) > 0 {
		source, _ = netip.AddrFromSlice(routes[0].Src)
	}
	w.Attempt.From = netip.AddrPortFrom(source.Unmap(), 0)
	w.Test = dial.Test{Protocol: protocol, From: dial.End{Space: a.space, At: w.Attempt.From}, To: dial.End{At: to}, Talk: talk}
	return w
}

// sources are the anchors that have an address of the IP stack, or else the node itself.
func (e *examiner) sources(ipv6 bool) []anchor {
	if anchors := lists.Where(e.anchors, func(a anchor) bool { return a.Address(ipv6).IsValid() }); len(anchors) > 0 {
		return anchors
	}
	return []anchor{{}}
}

// try makes a trial and notes it, and returns the way that passed. A trial that failed while the node was short of CPU
// is made again. Repeating those that passed as well would only add to the load.
func (e *examiner) try(r row) (passing way, passed bool) {
	var trial live.Trial
	for range attempts {
		before, _ := e.stalls.read()
		passing, trial = e.tryOnce(r)
		if after, _ := e.stalls.read(); trial.Passed || after-before < e.timeout/4 {
			break
		}
	}
	e.note(trial)
	return passing, trial.Passed
}

// tryOnce makes the first way from an ordinary port. If that fails it makes all at once, from the marked port, for the
// witnesses to see.
func (e *examiner) tryOnce(r row) (passing way, trial live.Trial) {
	r.ways = slices.Clone(r.ways)
	first := e.timeout * plainRounds / rounds
	e.dialing <- struct{}{}
	passing, r.Passed = r.ways[0], r.ways[0].TryFor(first) == nil
	<-e.dialing
	if !r.Passed {
		watched := e.mayWatch(r)
		ctx, cancel := context.WithTimeout(context.Background(), e.timeout-first)
		defer cancel()
		var all sync.WaitGroup
		errs := make([]error, len(r.ways))
		for i := range r.ways {
			if w := &r.ways[i]; watched {
				w.Attempt.From = netip.AddrPortFrom(w.Attempt.From.Addr(), e.plainPort+r.port)
				w.Test.From.At = w.Attempt.From
			}
			e.dialing <- struct{}{}
			all.Go(func() {
				if errs[i] = r.ways[i].Try(ctx); errs[i] == nil {
					time.AfterFunc(grace, cancel)
				}
				<-e.dialing
			})
		}
		all.Wait()
		for i, w := range r.ways {
			if refused, isRefusal := errors.AsType[dial.Refusal](errs[i]); isRefusal {
				w.Refusal = string(refused)
			} else if w.Symptom = dial.SymptomOf(errs[i]); errs[i] == nil {
				passing, r.Passed = w, true
				continue
			}
			r.Attempts = append(r.Attempts, w.Attempt)
		}
	}
	return passing, r.Trial
}

// mayWatch limits the rows that grow with the cluster.
func (e *examiner) mayWatch(r row) bool {
	subject := r.Peer
	if r.Kind == live.OwnPod {
		subject = r.ways[0].Attempt.To.String()
	}
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if subject != "" && len(e.watched) < mostWatched {
		e.watched[subject] = true
	}
	return subject == "" || e.watched[subject]
}

// note keeps one of the trials that passed alike.
func (e *examiner) note(trial live.Trial) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	alike := func(t live.Trial) bool {
		return t.Passed && t.Kind == trial.Kind && t.Peer == trial.Peer && t.IPv6 == trial.IPv6
	}
	if len(trial.Attempts) > 0 || !slices.ContainsFunc(e.seen.Trials, alike) {
		e.seen.Trials = append(e.seen.Trials, trial)
	}
}

func (e *examiner) mark(mark live.Mark) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.seen.Marks = append(e.seen.Marks, mark)
}

// tryOwnPods connects from the node to each of its pods, which no NetworkPolicy forbids. It sends no payload.
func (e *examiner) tryOwnPods(v *live.View) {
	e.inTurns(podsAtOnce, lists.Map(v.Pods, func(pod live.Pod) func() {
		return func() {
			space, err := netns.Open(pod.Space)
			if err != nil {
				return
			}
			defer space.Close()
			for _, address := range pod.Addresses {
				at := netip.AddrPortFrom(address, e.plainPort+ownPodPort)
				listener, err := dial.End{Space: space, At: at}.ListenTCP()
				if err != nil {
					continue
				}
				w := from(anchor{}, dial.TCP, at, pod.String(), nil)
				w.Pod = pod.Name
				switch {
				case w.TryFor(grace) == nil:
					e.note(live.Trial{Kind: live.OwnPod, IPv6: address.Is6(), Passed: true})
				case pod.Flaw == "" && !running.IsPlain(pod) && w.TryFor(e.timeout) != nil:
					e.mark(live.Untested(live.OwnPod, "some pods", pod.String()+" does not answer, but has firewall rules or a kernel of its own"))
				default:
					e.try(row{live.Trial{Kind: live.OwnPod, IPv6: address.Is6()}, []way{w}, directPort})
				}
				_ = listener.Close()
			}
		}
	}))
}

// tryPeers sends TCP, UDP and a transfer from this node's pods to each peer's, and from one of its own to another.
func (e *examiner) tryPeers(v *live.View) {
	if len(e.anchors) == 0 {
		e.mark(live.Untested(live.PodsTCP, "traffic between pods", "the node has no pod to test from, or only pods with a service mesh or a kernel of their own"))
	}
	peers := e.order.Peers
	if own := e.card(); len(own.Anchors) > 1 {
		own.Anchors = append(own.Anchors[1:], own.Anchors[0])
		peers = append([]live.Card{own}, peers...)
	}
	var jobs []func()
	for _, peer := range peers {
		for _, address := range v.Addresses {
			if targets := lists.Where(peer.Anchors, func(p live.Pod) bool { return p.Address(address.Is6()).IsValid() }); len(targets) > 0 {
				jobs = append(jobs, func() { e.tryPeer(peer, targets, address.Is6()) })
			}
		}
	}
	e.inTurns(peersAtOnce, jobs)
}

func (e *examiner) tryPeer(peer live.Card, targets []live.Pod, ipv6 bool) {
	exchange := func(length uint16) dial.Talk {
		return func(conn net.Conn) error { return e.exchange(conn, peer.Number, length) }
	}
	ask := wire.Message{Kind: wire.Ask, From: e.number, To: peer.Number}
	answer := e.secret.Seal(ask.Reply())
	sources := e.sources(ipv6)
	rowOf := func(kind live.Kind, protocol uint8, talk dial.Talk) row {
		r := row{Trial: live.Trial{Kind: kind, Peer: peer.Host, IPv6: ipv6}, port: directPort}
		for i := range max(len(sources), len(targets)) {
			target := targets[i%len(targets)]
			r.ways = append(r.ways, from(sources[i%len(sources)], protocol, netip.AddrPortFrom(target.Address(ipv6), e.plainPort), target.String(), talk))
		}
		return r
	}
	var datagrams sync.WaitGroup
	datagrams.Go(func() {
		e.try(rowOf(live.PodsUDP, dial.UDP, dial.Ask(e.secret.Seal(ask), func(got []byte) bool { return slices.Equal(got, answer) })))
	})
	if w, passed := e.try(rowOf(live.PodsTCP, dial.TCP, exchange(0))); passed {
		w.Attempt.From = netip.AddrPortFrom(w.Attempt.From.Addr(), 0)
		w.Test.From.At, w.Talk = w.Attempt.From, exchange(wire.MaxLength)
		e.try(row{live.Trial{Kind: live.PodsLarge, Peer: peer.Host, IPv6: ipv6}, []way{w}, directPort})
	}
	datagrams.Wait()
}

// mostEndpoints is how many servers of the API and of DNS a node tries one by one.
const mostEndpoints = 5

// aFew gives each node other endpoints, and always its own.
func (e *examiner) aFew(v *live.View, endpoints []netip.AddrPort) []netip.AddrPort {
	at := int(e.number) % max(len(endpoints), 1)
	rotated := slices.Concat(endpoints[at:], endpoints[:at])
	own := lists.Where(rotated, func(endpoint netip.AddrPort) bool { _, isOwn := v.PodAt(endpoint.Addr()); return isOwn })
	all := lists.Union(own, rotated[:min(len(rotated), mostEndpoints)]...)
	return all[:min(len(all), mostEndpoints)]
}

// tryAPI makes a handshake with the API's Service and with its servers, from the node and from pods.
func (e *examiner) tryAPI(v *live.View) {
	api, known := v.API()
	if !known {
		// Without kube-proxy's rules to read, the cluster's DNS knows the address.
		if address := e.resolveQuietly(v, e.sources(v.DNS.Server.Is6()), "kubernetes.default.svc."+cmp.Or(v.DNS.Domain, usualDomain)); address.IsValid() {
			api.At = netip.AddrPortFrom(address, 443)
		} else {
			e.mark(live.Untested(live.APIService, "the API's Service", "neither kube-proxy's rules nor DNS gave its address"))
			return
		}
	}
	var all sync.WaitGroup
	handshake := func(kind live.Kind, to netip.AddrPort, target string, port uint16) {
		rowFrom := func(sources []anchor) row {
			return row{live.Trial{Kind: kind, IPv6: to.Addr().Is6()}, lists.Map(sources, func(a anchor) way {
				w := from(a, dial.TCP, to, target, nil)
				if w.Translated = kind == live.APIService; w.Translated && known && len(api.Endpoints) == 0 && !api.Unknown {
					w.Unserved = live.NoEndpoints
				}
				return w
			}), port}
		}
		all.Go(func() { e.try(rowFrom([]anchor{{}})) })
		if sources := e.sources(to.Addr().Is6()); sources[0].space != nil {
			all.Go(func() { e.try(rowFrom(sources)) })
		}
	}
	handshake(live.APIService, api.At, "the API's Service at "+api.At.String(), apiPort)
	for _, server := range e.aFew(v, api.Endpoints) {
		handshake(live.APIServer, server, "the API server at "+server.String(), directPort)
	}
	all.Wait()
}
