package peer

import (
	"cmp"
	"crypto/rand"
	"errors"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"

	"kube_netprep/modules/kube_netprep/internal/host/netns"
	"kube_netprep/modules/kube_netprep/internal/host/running"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/live"
	"kube_netprep/modules/kube_netprep/internal/probe/dial"
)

const usualDomain = "cluster.local"

func ignore(netip.Addr) {}

// resolveQuietly returns the address that the first pod to get an answer is given. Its failures are not reported.
func (e *examiner) resolveQuietly(v *live.View, sources []anchor, name string) (address netip.Addr) {
	for _, source := range sources {
		if v.DNS.Server.IsValid() && !address.IsValid() {
			talk := dial.Lookup(name, v.DNS.Server.Is6(), func(found netip.Addr) { address = found })
			_ = from(source, dial.UDP, netip.AddrPortFrom(v.DNS.Server, 53), "", talk).TryFor(e.timeout / mostAnchors)
		}
	}
	return address
}

// tryDNS asks each hop for the API's name, as a pod does: the node's cache, the Service and each server.
func (e *examiner) tryDNS(v *live.View) {
	service, known := v.DNSService()
	told := netip.AddrPortFrom(cmp.Or(v.DNS.Server, service.At.Addr()), 53)
	if !told.IsValid() {
		e.mark(live.Untested(live.DNSService, "DNS", "neither kubelet's settings nor a pod's give the address of the cluster's DNS"))
		return
	}
	accepted := []dnsmessage.RCode{dnsmessage.RCodeSuccess}
	if v.DNS.Domain == "" {
		accepted = append(accepted, dnsmessage.RCodeNameError)
	}
	talk := dial.Lookup("kubernetes.default.svc."+cmp.Or(v.DNS.Domain, usualDomain), told.Addr().Is6(), ignore, accepted...)
	ask := func(kind live.Kind, to netip.AddrPort, target string, port uint16, unserved live.Unserved) (way, bool) {
		return e.try(row{live.Trial{Kind: kind, IPv6: to.Addr().Is6()}, lists.Map(e.sources(to.Addr().Is6()), func(a anchor) way {
			w := from(a, dial.UDP, to, target, talk)
			w.Translated, w.Unserved = kind == live.DNSService, unserved
			return w
		}), port})
	}

	var all sync.WaitGroup
	if v.DNS.Cached {
		all.Go(func() { ask(live.DNSCache, told, "the DNS cache at "+told.Addr().String(), directPort, "") })
	}
	switch {
	case known && (v.DNS.Cached && service.At != told || !v.DNS.Cached && service.At == told):
		unserved := map[bool]live.Unserved{true: live.NoEndpoints}[len(service.Endpoints) == 0 && !service.Unknown]
		all.Go(func() { ask(live.DNSService, service.At, service.String(), dnsPort, unserved) })
	case !v.DNS.Cached:
		unserved := map[bool]live.Unserved{true: live.NoService}[len(v.Services()) > 0]
		all.Go(func() { ask(live.DNSService, told, "the cluster's DNS at "+told.Addr().String(), dnsPort, unserved) })
	}
	for _, server := range e.aFew(v, service.Endpoints) {
		all.Go(func() {
			target := "the DNS server at " + server.Addr().String()
			if w, passed := ask(live.DNSServer, server, target, directPort, ""); passed {
				e.tryOutside(v, w)
			}
		})
	}
	all.Wait()
}

// tryOutside asks a DNS server of this node for a name that no cache can have. That it does not exist is a good answer.
// If none comes, the server's own resolvers are asked from its pod.
func (e *examiner) tryOutside(v *live.View, toServer way) {
	pod, isOwn := v.PodAt(toServer.Attempt.To.Addr())
	if !isOwn {
		return
	}
	talk := dial.Lookup("kube-netprep-"+strings.ToLower(rand.Text()[:12])+".invalid", false, ignore, dnsmessage.RCodeSuccess, dnsmessage.RCodeNameError)
	toServer.Attempt.From = netip.AddrPortFrom(toServer.Attempt.From.Addr(), 0)
	toServer.Test.From.At, toServer.Talk = toServer.Attempt.From, talk
	if _, passed := e.try(row{live.Trial{Kind: live.DNSOutside}, []way{toServer}, directPort}); passed {
		return
	}
	space, err := netns.Open(pod.Space)
	if err != nil {
		return
	}
	defer space.Close()
	upstreams := lists.Where(v.DNS.Upstreams, func(a netip.Addr) bool { return pod.Address(a.Is6()).IsValid() })
	if len(upstreams) > 0 {
		e.try(row{live.Trial{Kind: live.DNSUpstream}, lists.Map(upstreams, func(upstream netip.Addr) way {
			return from(anchor{pod, space}, dial.UDP, netip.AddrPortFrom(upstream, 53), "the upstream resolver "+upstream.String(), talk)
		}), directPort})
	}
}

// tryRequested makes the one handshake that the operator asked about, if the pod is on this node.
func (e *examiner) tryRequested(v *live.View) {
	pod, found := lists.Find(v.Pods, func(p live.Pod) bool { return p.Name != "" && p.Name == e.request.Pod })
	if !found {
		return
	}
	space, err := netns.Open(pod.Space)
	if err != nil {
		return
	}
	defer space.Close()
	e.mutex.Lock()
	e.seen.HasRequested = true
	e.mutex.Unlock()

	source := anchor{pod, space}
	host, port, _ := live.SplitTarget(e.request.Target)
	address, err := netip.ParseAddr(host)
	if err != nil {
		if address = e.resolveRequested(v, source, host); !address.IsValid() {
			return
		}
	}
	to := netip.AddrPortFrom(address.Unmap(), port)
	target := e.request.Target
	if err != nil {
		target += " (" + to.Addr().String() + ")"
	}
	if !running.IsPlain(pod) {
		e.mark(live.Untested(live.Requested, "the connection that you asked about", "the pod has firewall rules or a kernel of its own, as with a service mesh, so a handshake proves nothing"))
		return
	}
	w := from(source, dial.TCP, to, target, nil)
	w.Translated = true
	e.try(row{live.Trial{Kind: live.Requested, IPv6: to.Addr().Is6()}, []way{w}, requestedPort})
}

// resolveRequested follows the pod's usual search list. It reports the lookup if that fails.
func (e *examiner) resolveRequested(v *live.View, source anchor, host string) (address netip.Addr) {
	if !v.DNS.Server.IsValid() {
		e.mark(live.Untested(live.Requested, "the connection that you asked about", "the address of the cluster's DNS is not known, so give the target's address"))
		return address
	}
	namespace, _, _ := strings.Cut(source.Name, "/")
	domain := cmp.Or(v.DNS.Domain, usualDomain)
	names := []string{host + "." + namespace + ".svc." + domain, host + ".svc." + domain, host + "." + domain, host}
	if strings.HasSuffix(host, ".") {
		names = names[len(names)-1:]
	}
	w := from(source, dial.UDP, netip.AddrPortFrom(v.DNS.Server, 53), "the cluster's DNS, for the name "+strconv.Quote(host), func(conn net.Conn) (err error) {
		for _, name := range names {
			err = dial.Lookup(name, source.Addresses[0].Is6(), func(found netip.Addr) { address = found })(conn)
			if _, isRefusal := errors.AsType[dial.Refusal](err); !isRefusal {
				break
			}
		}
		return err
	})
	if w.Translated = true; w.TryFor(e.timeout/2) != nil {
		e.try(row{live.Trial{Kind: live.Requested}, []way{w}, lookupPort})
	}
	return address
}
