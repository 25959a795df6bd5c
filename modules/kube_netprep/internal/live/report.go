package live

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// Kind is what a trial tests. It is also the name of its check.
type Kind string

// The kinds, in the order in which they are judged: what fails earlier may explain what fails later.
const (
	OwnPod      Kind = "pods/own-node"
	PodsTCP     Kind = "pods/tcp"
	PodsUDP     Kind = "pods/udp"
	PodsLarge   Kind = "pods/large-packets"
	APIServer   Kind = "api/servers"
	APIService  Kind = "api/service"
	DNSServer   Kind = "dns/servers"
	DNSUpstream Kind = "dns/upstream"
	// DNSOutside asks a DNS server for a name outside the cluster, and DNSUpstream its resolver when that fails.
	DNSOutside Kind = "dns/outside-names"
	DNSService Kind = "dns/service"
	DNSCache   Kind = "dns/cache"
	Requested  Kind = "target"
)

var kinds = []Kind{OwnPod, PodsTCP, PodsUDP, PodsLarge, APIServer, APIService, DNSServer, DNSUpstream, DNSOutside, DNSService, DNSCache, Requested}

// The checks that send no packet.
const (
	componentsCheck = "node/components"
	forwardingCheck = "node/forwarding"
	pluginCheck     = "node/cni"
	routesCheck     = "pods/routes"
	rulesCheck      = "services/rules"
	addressesCheck  = "tables/pod-addresses"
)

// Trial is one test from a node, with every attempt that failed.
type Trial struct {
	Kind Kind `json:"kind"`
	// Peer is the node whose pods were the target, if they were.
	Peer string `json:"peer,omitempty"`
	IPv6 bool   `json:"ipv6,omitempty"`
	// Passed says that one attempt worked.
	Passed   bool      `json:"passed,omitempty"`
	Attempts []Attempt `json:"attempts,omitempty"`
}

// Attempt is a connection that failed.
type Attempt struct {
	Protocol uint8 `json:"protocol"`
	// From has no port when the witnesses did not watch the attempt.
	From netip.AddrPort `json:"from"`
	To   netip.AddrPort `json:"to"`
	// Source and Target name the ends. Source is empty for the node itself.
	Source string `json:"source,omitempty"`
	Target string `json:"target"`
	// Translated says that To is a Service, so that the packets are seen with other addresses.
	Translated bool         `json:"translated,omitempty"`
	Symptom    node.Symptom `json:"symptom,omitempty"`
	// Refusal is what a DNS server answered in place of a result, such as SERVFAIL.
	Refusal string `json:"refusal,omitempty"`
	// Pod is the name of a target that is one of the node's own pods.
	Pod string `json:"pod,omitempty"`
	// Unserved says what the node's rules lack for a target that should be a Service.
	Unserved Unserved `json:"unserved,omitempty"`
}

// Unserved is why a Service cannot answer.
type Unserved string

// The reasons.
const (
	NoService   Unserved = "no_service"
	NoEndpoints Unserved = "no_endpoints"
)

// Sighting is a watched packet at an interface of a node, or at the rule that took it.
type Sighting struct {
	Protocol uint8          `json:"protocol"`
	From     netip.AddrPort `json:"from"`
	To       netip.AddrPort `json:"to"`
	Link     string         `json:"link,omitempty"`
	// Leaving says that the node sent it out of Link.
	Leaving bool         `json:"leaving,omitempty"`
	Rule    *rules.Place `json:"rule,omitempty"`
}

// Request is the one connection that the operator asked about.
type Request struct {
	Pod    string `json:"pod"`
	Target string `json:"target"`
}

// SplitTarget reads HOST:PORT.
func SplitTarget(target string) (host string, port uint16, err error) {
	host, service, err := net.SplitHostPort(target)
	number, errPort := strconv.ParseUint(service, 10, 16)
	if err != nil || errPort != nil || host == "" || number == 0 {
		return "", 0, fmt.Errorf("the target must be HOST:PORT, such as web.default:80 or [fd00::1]:443, got: %.80q", target)
	}
	return host, uint16(number), nil
}

// Validate says what is wrong with a request. The zero one asks for nothing.
func (r Request) Validate() error {
	if r == (Request{}) {
		return nil
	}
	if namespace, name, _ := strings.Cut(r.Pod, "/"); namespace == "" || name == "" {
		return fmt.Errorf("a target needs a pod as NAMESPACE/NAME, got: %.80q", r.Pod)
	}
	_, _, err := SplitTarget(r.Target)
	return err
}

// Mark is how a check ended on one node.
type Mark struct {
	Check   string            `json:"check"`
	Outcome node.CheckOutcome `json:"outcome"`
	// Topic and Why are for an untested check.
	Topic string `json:"topic,omitempty"`
	Why   string `json:"why,omitempty"`
}

// Untested is the mark of what a node could not test.
func Untested[S ~string](check S, topic, why string) Mark {
	return Mark{Check: string(check), Outcome: node.Untested, Topic: topic, Why: why}
}

// Examination is what a node's packets showed.
type Examination struct {
	Trials    []Trial    `json:"trials"`
	Sightings []Sighting `json:"sightings"`
	// Watched says that a packet without a sighting did not pass an interface.
	Watched bool `json:"watched"`
	// Untraced are the chains that can drop packets, and into which no trace can see.
	Untraced []string `json:"untraced"`
	// Starved says that the node was short of CPU while attempts failed.
	Starved bool   `json:"starved"`
	Marks   []Mark `json:"marks"`
	// SawProxy says that kube-proxy ran between the two looks. Restarts in a row can hide it from both.
	SawProxy bool `json:"-"`
	// HasRequested says that the pod of the Request is on this node.
	HasRequested bool `json:"has_requested"`
}

// Report is all that a node has to say.
type Report struct {
	Card
	Examination
	NodeName string          `json:"node_name"`
	Agent    catalog.Agent   `json:"agent"`
	Plugin   catalog.Running `json:"plugin"`
	Mode     node.Mode       `json:"mode"`
	// RunsProxy says that kube-proxy ran at any look, and ProxyLags that it could not write its rules at the last.
	RunsProxy   bool           `json:"runs_proxy"`
	ProxyLags   bool           `json:"proxy_lags"`
	Networks    []HostAddress  `json:"networks"`
	PodNetworks []netip.Prefix `json:"pod_networks"`
	PodCount    int            `json:"pod_count"`
	// Present are the pod addresses that were in use at either look, and Ended those that were only at the first.
	// Complete says that no pod was missed.
	Present  []netip.Addr `json:"present"`
	Ended    []netip.Addr `json:"ended"`
	Complete bool         `json:"complete"`
	// Services are those of the buckets that were asked for, out of ServiceCount.
	Services     []Service `json:"services"`
	ServiceCount int       `json:"service_count"`
	UpstreamFile string    `json:"upstream_file"`

	Causes []Cause `json:"causes"`
	Flaws  []Flaw  `json:"flaws"`
}

// Order is what a node is to examine.
type Order struct {
	Peers []Card `json:"peers"`
	// Buckets are the parts of the Services that are to be compared in full.
	Buckets []int `json:"buckets"`
}

// Suspicious reports whether the view shows something that may be a passing state, and so needs a later look.
func (v *View) Suspicious(order Order) bool {
	causes, _ := inspect(v, v)
	return len(order.Buckets) > 0 || len(causes) > 0 || slices.ContainsFunc(compareWays(v, order.Peers), func(f Flaw) bool { return f.Certain })
}

// NewReport sums up a node's first and last look, which may be the same, and what its packets showed between them.
func NewReport(first, last *View, own Card, order Order, seen Examination) *Report {
	r := &Report{
		Card: own, Examination: seen, NodeName: last.NodeName, Agent: last.Agent, Plugin: last.Plugin,
		RunsProxy: first.runsProxy() || seen.SawProxy || last.runsProxy(), ProxyLags: last.ProxyLags, Networks: last.Networks, PodNetworks: last.PodNetworks,
		PodCount: len(last.Pods), Complete: first.Strays == 0 || last.Strays == 0, ServiceCount: len(last.Services()),
		UpstreamFile: last.DNS.UpstreamFile,
	}
	if !last.IsNode() {
		return r
	}
	if len(last.Proxies) > 0 {
		r.Mode, r.Services = last.Proxies[0].Mode, settled(first.Services(), last.Services(), order.Buckets)
	}
	stays := setOf(last.podAddresses())
	tried := first.podAddresses()
	for _, trial := range lists.Where(seen.Trials, func(t Trial) bool { return t.Kind == OwnPod && len(t.Attempts) > 0 }) {
		// The pod may have come and gone between the two looks.
		tried = append(tried, trial.Attempts[0].To.Addr())
	}
	r.Ended = lists.Where(tried, func(a netip.Addr) bool { return !stays[a] })
	r.Present = slices.Concat(last.podAddresses(), r.Ended, last.lent())
	r.forgetRetiredDNSServers(last)
	causes, marks := inspect(first, last)
	causes = slices.DeleteFunc(causes, func(c Cause) bool {
		return seen.SawProxy && c.Code == finding.ComponentDown && c.Key == catalog.KubeProxy
	})
	if r.RunsProxy && (!first.runsProxy() || !last.runsProxy()) {
		marks = append(marks, Untested(componentsCheck, catalog.KubeProxy, "kube-proxy started or stopped during the test. Unless someone is restarting it, see whether it keeps crashing"))
	}
	r.Causes, r.Marks, r.Flaws = causes, slices.Concat(r.Marks, marks), compareWays(last, order.Peers)
	return r
}

// forgetRetiredDNSServers leaves out what failed while a DNS server was being replaced. Such a server stops answering
// before kube-proxy has taken it out of the Service.
func (r *Report) forgetRetiredDNSServers(last *View) {
	service, _ := last.DNSService()
	retired := func(t Trial) bool {
		return t.AskedDNSServerInVain() && len(service.Endpoints) > 0 && !slices.Contains(service.Endpoints, t.Attempts[0].To)
	}
	if slices.ContainsFunc(r.Trials, retired) {
		r.Trials = lists.Where(r.Trials, func(t Trial) bool { return !retired(t) && (t.Passed || t.Kind != DNSService) })
		r.Marks = append(slices.Clip(r.Marks), Untested(DNSService, "DNS", "a DNS server was replaced during the test"))
	}
}

// AskedDNSServerInVain is true of a failed lookup at one of the cluster's DNS servers.
func (t Trial) AskedDNSServerInVain() bool {
	return t.Kind == DNSServer && !t.Passed && len(t.Attempts) > 0
}
