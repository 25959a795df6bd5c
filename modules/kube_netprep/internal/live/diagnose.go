package live

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/verdict"
)

// Case is all that the doctor has learned.
type Case struct {
	// Draft is what the connectivity test found between the nodes' own addresses.
	verdict.Draft
	// Links are the pairs of hosts that its findings are about.
	Links   []Link    `json:"links"`
	Reports []*Report `json:"reports"`
	Request Request   `json:"request"`
	// Alone says that one node examines itself, and knows nothing of the others.
	Alone bool `json:"-"`
	// Busy are the hosts that were starved of CPU while probes to them failed.
	Busy []string `json:"busy"`
}

// Link is a failure of the connectivity test.
type Link struct {
	From string    `json:"from"`
	To   string    `json:"to"`
	Code node.Code `json:"code"`
	// Pods says that pod traffic takes the same way. It does not when only kubelet's port is blocked.
	Pods bool `json:"pods"`
}

// Diagnosis is the doctor's report.
type Diagnosis struct {
	verdict.Verdict
	// Summary is its first line, and Tested the one before its last.
	Summary string `json:"summary"`
	Tested  string `json:"tested"`
	Judged  Judged `json:"judged"`
}

// failure is an attempt that failed, with the hosts at its ends. to is empty when the target is on no node.
type failure struct {
	Attempt
	kind     Kind
	from, to string
}

// pair is two hosts in either order, since an answer needs the way back.
type pair [2]string

func pairOf(a, b string) pair { return pair{min(a, b), max(a, b)} }

type way struct {
	pair
	ipv6 bool
}

type diagnosis struct {
	Case
	nodes  []*Report
	byHost map[string]*Report
	// owners holds the host of each node address and pod address.
	owners map[netip.Addr]string
	// works holds the ways on which pods were tried, and whether they passed.
	works     map[way]bool
	sightings map[connection][]sighted
	causes    []*Cause
	// follows holds the causes of the failures that others depend on.
	follows map[dependant]*Cause
	marks   map[string][]hostMark
	// answer says what became of the Request.
	answer string
	// asked is the cause of its failure.
	asked *Cause
}

// Diagnose finds the causes of all that failed.
func Diagnose(c Case) Diagnosis {
	d := newDiagnosis(c)
	d.adoptOwnCauses()
	misplaced := d.misplacedTunnels()
	d.adoptLinks(misplaced)
	d.adoptFlaws(misplaced)
	d.compareServices()
	for _, kind := range kinds {
		for _, r := range d.nodes {
			for _, trial := range r.Trials {
				if trial.Kind == kind {
					d.weigh(r, trial)
				}
			}
		}
	}
	d.noteAbsences()
	return d.conclude()
}

func newDiagnosis(c Case) *diagnosis {
	d := &diagnosis{Case: c, byHost: map[string]*Report{}, owners: map[netip.Addr]string{}, works: map[way]bool{}, marks: map[string][]hostMark{}}
	d.follows = map[dependant]*Cause{}
	d.nodes = lists.Where(c.Reports, func(r *Report) bool { return r != nil && r.Agent.Unit != "" })
	for _, r := range c.Reports {
		for _, network := range r.Networks {
			d.owners[network.Prefix.Addr()] = r.Host
		}
	}
	for _, r := range d.nodes {
		d.byHost[r.Host] = r
		for _, address := range r.Present {
			// A pod on another node may have borrowed an address of this node's subnets.
			if d.owners[address] == "" || !holds(r.Subnets, address) {
				d.owners[address] = r.Host
			}
		}
		for _, mark := range r.Marks {
			d.mark(r.Host, mark)
		}
		for _, trial := range r.Trials {
			if w := (way{pairOf(r.Host, trial.Peer), trial.IPv6}); trial.Kind == PodsTCP {
				d.works[w] = d.works[w] || trial.Passed
			}
		}
	}
	d.indexSightings()
	return d
}

// owner is the host that has the address, or whose pod would have it.
func (d *diagnosis) owner(address netip.Addr) string {
	if host, known := d.owners[address]; known {
		return host
	}
	if r, found := lists.Find(d.nodes, func(r *Report) bool { return holds(r.Subnets, address) }); found {
		return r.Host
	}
	return ""
}

// add returns the cause that was there, if the host has one like it already.
func (d *diagnosis) add(c Cause) *Cause {
	if known, found := lists.Find(d.causes, func(k *Cause) bool { return k.Host == c.Host && k.Code == c.Code && k.Key == c.Key }); found {
		return known
	}
	d.causes = append(d.causes, &c)
	return &c
}

func (d *diagnosis) adoptOwnCauses() {
	proxyRuns := slices.ContainsFunc(d.nodes, func(r *Report) bool { return r.RunsProxy })
	for _, r := range d.nodes {
		causes := r.Causes
		if proxyRuns && !r.RunsProxy && !r.Agent.EmbedsProxy && r.Mode == "" {
			causes = append(slices.Clip(causes), proxyDown(r.Host, r.NodeName, "does not run"))
		}
		for _, c := range causes {
			if c.Code == finding.ComponentDown && c.Key == catalog.KubeProxy {
				c.Doubtful = c.Doubtful && !proxyRuns && r.Plugin.MayServeServices
			}
			if c.Key == stoppedServer {
				// An API server that is stopped in good order takes itself out of its Service.
				c.covers = func(f failure) bool {
					return f.kind == APIServer && f.to == r.Host || f.kind == APIService && f.Unserved == NoEndpoints
				}
			}
			d.add(c)
		}
	}
}

// adoptLinks takes over the findings of the connectivity test. One that harms no pod is only a warning.
func (d *diagnosis) adoptLinks(misplaced map[string]bool) {
	for i, f := range d.Findings {
		named := setOf(f.Hosts)
		links := lists.Where(d.Links, func(l Link) bool { return l.Code == f.Code && (named[l.From] || named[l.To]) })
		if len(links) > 0 && !slices.ContainsFunc(links, func(l Link) bool { return !misplaced[l.From] && !misplaced[l.To] }) {
			continue
		}
		c := Cause{Code: f.Code, Severity: finding.Of(f.Code).Severity, Key: fmt.Sprint(i), Message: f.Message, Advice: f.Fix, others: f.Hosts}
		broken := setOf(lists.Map(lists.Where(links, func(l Link) bool { return l.Pods }), func(l Link) pair { return pairOf(l.From, l.To) }))
		onlyLarge := f.Code == finding.MTUBlackHole || f.Code == finding.MTUMismatch
		c.covers = func(failed failure) bool {
			return broken[pairOf(failed.from, failed.to)] && (failed.kind == PodsLarge || !onlyLarge) && (failed.kind != APIServer || f.Code == finding.PeerUnreachable)
		}
		switch {
		case f.Code == finding.Unreachable:
			// A node that is down takes its servers along.
			c.covers = func(failed failure) bool {
				return failed.to == "" && (failed.kind == DNSServer || failed.kind == APIServer)
			}
		case f.Code == finding.MTUMismatch:
			// Unequal MTUs are a matter for the audit, until large packets fail.
			c.Severity, c.Doubtful = "", true
			c.covers = func(failed failure) bool { return failed.kind == PodsLarge && (named[failed.from] || named[failed.to]) }
		case len(links) > 0 && !slices.ContainsFunc(links, func(l Link) bool { return !l.Pods || !d.passes(pairOf(l.From, l.To)) }):
			c.Severity, c.Doubtful = node.Warning, true
		}
		d.add(c)
	}
}

func (d *diagnosis) passes(p pair) bool { return d.works[way{p, false}] || d.works[way{p, true}] }

// adoptFlaws makes a cause of each kind of flaw that a node has. Packets that pass overrule a flaw.
func (d *diagnosis) adoptFlaws(misplaced map[string]bool) {
	lacking := map[string]int{}
	for _, r := range d.nodes {
		for _, peer := range lists.Union(nil, lists.Map(lists.Where(r.Flaws, func(f Flaw) bool { return f.Kind == noRoute }), func(f Flaw) string { return f.Peer })...) {
			lacking[peer]++
		}
	}
	// Where no node has a route to another's pods, the network's routers may know the way.
	someRoute := slices.ContainsFunc(d.nodes, func(r *Report) bool { return len(r.Subnets) > 0 && lacking[r.Host] < len(d.nodes)-1 })
	for _, r := range d.nodes {
		switch {
		case len(d.nodes) == 1:
		case r.Plugin.Switched || len(r.Subnets) == 0:
			d.mark(r.Host, Untested(routesCheck, "the routes between the nodes", "the plugin does not use the node's routes, or the node's pod subnet is not known"))
		default:
			d.mark(r.Host, Mark{Check: routesCheck, Outcome: node.Passed})
		}
		flaws := lists.Where(r.Flaws, func(f Flaw) bool {
			// Pods on one bridge reach each other whatever the node's routes are.
			return (f.Peer == r.Host || !d.works[way{pairOf(r.Host, f.Peer), f.IPv6}]) && !misplaced[r.Host] && !misplaced[f.Peer]
		})
		for _, alike := range lists.GroupBy(flaws, func(f Flaw) string { return f.Kind }) {
			d.add(d.flawCause(r, alike, someRoute))
		}
	}
}

func (d *diagnosis) flawCause(r *Report, flaws []Flaw, someRoute bool) Cause {
	first := flaws[0]
	c := Cause{Code: first.Code, Host: r.Host, Key: first.Kind, Check: routesCheck, Message: r.Host + " " + first.Seen + ".", Doubtful: true}
	var peers []string
	ways := map[way]bool{}
	for _, flaw := range flaws {
		peers, c.Commands = lists.Union(peers, flaw.Peer), lists.Union(c.Commands, flaw.Commands...)
		ways[way{pairOf(r.Host, flaw.Peer), flaw.IPv6}] = true
		c.Doubtful = c.Doubtful && !flaw.Certain && (flaw.Kind != noRoute || flaw.Commands == nil || !someRoute)
	}
	switch {
	case first.Code == finding.PodRouteCaptured:
		c.Advice = "Add the rule to the configuration of the program that made the other, too."
	case len(peers) == 1:
		c.Key += " " + first.Peer
	default:
		c.Message += " Its way to " + aFew(peers[1:]) + " is broken too."
	}
	if len(c.Commands) == 0 || len(c.Commands) > mostCommands {
		c.Commands = nil
		c = c.restartPlugin(r.Plugin, r.Agent, r.NodeName)
	}
	c.covers = func(f failure) bool {
		ownPods := ways[way{pairOf(r.Host, r.Host), f.To.Addr().Is6()}] && (f.from == r.Host || f.to == r.Host)
		return ownPods || f.kind != APIServer && ways[way{pairOf(f.from, f.to), f.To.Addr().Is6()}]
	}
	return c
}

// noteAbsences keeps a report that tested nothing, or not what was asked for, from passing.
func (d *diagnosis) noteAbsences() {
	switch {
	case len(d.nodes) == 0 && len(d.Reports) > 0:
		d.add(Cause{
			Code: finding.NotExamined, others: lists.Map(d.Reports, func(r *Report) string { return r.Host }),
			Message: "No host is a node of a cluster: none has kubelet's credentials.",
			Advice:  "Run the doctor on the cluster's nodes. To test hosts before the install, use the audit and the connectivity test.",
		})
	case d.Request.Pod != "" && !slices.ContainsFunc(d.nodes, func(r *Report) bool { return r.HasRequested }):
		d.mark("", Untested(Requested, "the connection that you asked about", "the pod was not found"))
		d.add(Cause{
			Code: finding.NotExamined, Key: string(Requested),
			Message: fmt.Sprintf("No node that was visited has a running pod %q with a network of its own.", d.Request.Pod),
			Advice:  "Give the pod as NAMESPACE/NAME. A pod with hostNetwork uses its node's network, and cannot be tested this way.",
		})
	}
	if d.Alone {
		d.mark("", Untested("pods/other-nodes", "the way to other nodes' pods", "that takes the playbook kube_netprep.node.doctor"))
	}
	for _, kind := range []Kind{OwnPod, PodsTCP, PodsUDP, PodsLarge, APIService, DNSService, DNSOutside} {
		if d.marks[string(kind)] == nil {
			d.mark("", Untested(kind, symptoms[kind], "no node that was visited had what that takes, or an earlier test failed"))
		}
	}
	for _, r := range d.nodes {
		if !r.Complete {
			d.mark(r.Host, Untested(OwnPod, "some pods", "an interface leads to a pod whose network namespace was not found"))
		}
	}
}

// reported are the causes that hold, in the order of the report.
func (d *diagnosis) reported() []*Cause {
	causes := lists.Where(d.causes, func(c *Cause) bool { return !c.Doubtful || c.Severity != "" || len(c.breaks) > 0 })
	for _, c := range causes {
		if c.Doubtful && len(c.breaks) > 0 {
			c.Severity = node.Error
		}
		if c.Check != "" && cmp.Or(c.Severity, node.Error) == node.Error {
			d.mark(c.Host, Mark{Check: c.Check, Outcome: node.Failed})
		}
	}
	// What the operator asked about comes first, and then what breaks traffic now before what will.
	urgency := func(c *Cause) int { return map[bool]int{true: 2}[c == d.asked] + min(len(c.breaks), 1) }
	slices.SortStableFunc(causes, func(a, b *Cause) int { return urgency(b) - urgency(a) })
	return causes
}
