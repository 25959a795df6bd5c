package live

import (
	"cmp"
	"hash/fnv"
	"net/netip"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// The IP protocols of Services and trials.
const (
	TCP uint8 = 6
	UDP uint8 = 17
)

// Proxy is the rules that kube-proxy wrote in one mode.
type Proxy struct {
	Mode node.Mode
	// Services are sorted by their Port.
	Services []Service
}

// Port is one port of a Service, at its cluster address.
type Port struct {
	Protocol uint8          `json:"protocol"`
	At       netip.AddrPort `json:"at"`
}

// Compare orders ports by address.
func (p Port) Compare(other Port) int {
	return cmp.Or(p.At.Compare(other.At), cmp.Compare(p.Protocol, other.Protocol))
}

// Service is where a node sends the traffic for a Port.
type Service struct {
	Port
	// Name is NAMESPACE/NAME, where the rules have it.
	Name string `json:"name,omitempty"`
	// Endpoints are sorted.
	Endpoints []netip.AddrPort `json:"endpoints,omitempty"`
	// Local says that each node may rightly have other endpoints, or none.
	Local bool `json:"local,omitempty"`
	// Unknown says that the rules have a shape from which the endpoints cannot be read.
	Unknown bool `json:"unknown,omitempty"`
	// Changed says that it came, went or changed between the doctor's looks.
	Changed bool `json:"changed,omitempty"`
}

// String names the Service for a person.
func (s Service) String() string {
	if s.Name == "" {
		return "the Service at " + s.At.String()
	}
	return "the Service " + s.Name + " (" + s.At.String() + ")"
}

// Services are those of the mode in use.
func (v *View) Services() []Service {
	if len(v.Proxies) == 0 {
		return nil
	}
	return v.Proxies[0].Services
}

func find(services []Service, port Port) (Service, bool) {
	if at, found := slices.BinarySearchFunc(services, port, func(s Service, p Port) int { return s.Compare(p) }); found {
		return services[at], true
	}
	return Service{}, false
}

// API returns the API server's Service. Rules without names have it at the first address of the Services' network.
func (v *View) API() (Service, bool) {
	if api, named := lists.Find(v.Services(), func(s Service) bool { return s.Name == "default/kubernetes" }); named {
		return api, true
	}
	return lists.Find(v.Services(), func(s Service) bool {
		address := s.At.Addr().AsSlice()
		return s.Name == "" && s.Protocol == TCP && s.At.Port() == 443 && address[len(address)-1] == 1
	})
}

// DNSService returns the Service that pods ask, or that the node's cache does.
func (v *View) DNSService() (Service, bool) {
	if service, found := find(v.Services(), Port{UDP, netip.AddrPortFrom(v.DNS.Server, 53)}); found {
		return service, true
	}
	return lists.Find(v.Services(), func(s Service) bool {
		return s.Protocol == UDP && s.At.Port() == 53 && strings.HasPrefix(s.Name, "kube-system/") && strings.Contains(s.Name, "dns")
	})
}

// buckets is how many parts the Services are compared in. Only the parts that differ between nodes are sent in full.
const buckets = 256

func (p Port) bucket() int { return int(hashOf(p.At) % buckets) }

func hashOf(places ...netip.AddrPort) uint32 {
	sum := fnv.New32a()
	var text []byte
	for _, place := range places {
		text = place.AppendTo(text[:0])
		_, _ = sum.Write(text)
	}
	return sum.Sum32()
}

// Digest stands for a node's Services.
type Digest struct {
	Services int `json:"services"`
	// Sums has one for each bucket. It is empty when the node has no rules to compare.
	Sums []uint32 `json:"sums"`
	// Doubts are the buckets with an endpoint that no pod of this node has, although its address is this node's to give.
	Doubts []int `json:"doubts"`
}

// Digest sums up the Services.
func (v *View) Digest() (d Digest) {
	if len(v.Proxies) == 0 {
		return d
	}
	d.Services, d.Sums = len(v.Services()), make([]uint32, buckets)
	known := setOf(v.podAddresses(), v.lent())
	for _, service := range v.Services() {
		d.Sums[service.bucket()] += hashOf(service.At)
		if !service.Local {
			d.Sums[service.bucket()] += hashOf(append(slices.Clip(service.Endpoints), service.At)...)
		}
		if slices.ContainsFunc(service.Endpoints, func(e netip.AddrPort) bool { return !known[e.Addr()] && holds(v.Subnets, e.Addr()) }) {
			d.Doubts = lists.Union(d.Doubts, service.bucket())
		}
	}
	return d
}

func setOf[T comparable](groups ...[]T) map[T]bool {
	set := map[T]bool{}
	for _, group := range groups {
		for _, item := range group {
			set[item] = true
		}
	}
	return set
}

// settled returns the Services of some buckets as they were at the last look, and marks what differs from the first.
func settled(first, last []Service, wanted []int) (services []Service) {
	isWanted := setOf(wanted)
	for _, service := range last {
		if isWanted[service.bucket()] {
			before, existed := find(first, service.Port)
			service.Changed = !existed || !slices.Equal(before.Endpoints, service.Endpoints)
			services = append(services, service)
		}
	}
	for _, service := range first {
		if _, stays := find(last, service.Port); isWanted[service.bucket()] && !stays {
			services = append(services, Service{Port: service.Port, Changed: true})
		}
	}
	return services
}
