package live

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// connection is known by its source, since a Service's address changes on the way.
type connection struct {
	protocol uint8
	source   netip.AddrPort
}

type sighted struct {
	Sighting
	host string
	// answer says that the packet is on its way back.
	answer bool
}

// far is the end that the attempt was made to, as the packet has it.
func (s sighted) far() netip.AddrPort {
	if s.answer {
		return s.From
	}
	return s.To
}

func (d *diagnosis) indexSightings() {
	d.sightings = map[connection][]sighted{}
	for _, r := range d.Reports {
		for _, s := range r.Sightings {
			there, back := connection{s.Protocol, s.From}, connection{s.Protocol, s.To}
			d.sightings[there], d.sightings[back] = append(d.sightings[there], sighted{s, r.Host, false}), append(d.sightings[back], sighted{s, r.Host, true})
		}
	}
}

func (d *diagnosis) seen(a Attempt) []sighted {
	return lists.Where(d.sightings[connection{a.Protocol, a.From}], func(s sighted) bool { return a.Translated || s.far() == a.To })
}

// failureOf follows a Service to the endpoint that the attempt was given.
func (d *diagnosis) failureOf(r *Report, trial Trial, a Attempt) failure {
	f := failure{Attempt: a, kind: trial.Kind, from: r.Host, to: cmp.Or(trial.Peer, d.owner(a.To.Addr()))}
	if s, found := lists.Find(d.seen(a), func(s sighted) bool { return s.far() != a.To }); found {
		f.to = d.owner(s.far().Addr())
		f.Target += " and its endpoint " + s.far().String()
	}
	return f
}

// weigh finds the cause of each failed attempt, and marks the trial's check.
func (d *diagnosis) weigh(r *Report, trial Trial) {
	var unexplained []failure
	var explained, excused bool
	excuse := "the pod ended during the test"
	for _, attempt := range trial.Attempts {
		f := d.failureOf(r, trial, attempt)
		taken, isTaken := lists.Find(d.seen(attempt), func(s sighted) bool { return s.Rule != nil })
		var cause *Cause
		switch {
		case isTaken && isOfPolicy(*taken.Rule):
			excused, excuse = true, "a NetworkPolicy stops every pod that was tried"
			d.tell(f, d.add(policyCause(f, taken)))
			continue
		case d.hasEnded(f):
			excused = true
			continue
		case isTaken && !isOfProxy(*taken.Rule) && !d.lacksWayBack(f, taken):
			cause = d.add(d.ruleCause(f, taken))
		case trial.Passed:
			continue
		default:
			cause = d.knownCause(f)
		}
		if cause == nil {
			unexplained = append(unexplained, f)
			continue
		}
		explained, cause.breaks = true, lists.Union(cause.breaks, trial.Kind)
		d.blame(f, cause)
	}

	mark := Mark{Check: string(trial.Kind), Outcome: node.Failed}
	switch {
	case explained:
	case trial.Passed:
		mark.Outcome = node.Passed
		if trial.Kind == Requested {
			d.answer = fmt.Sprintf("The connection from pod %s to %s works.", d.Request.Pod, d.Request.Target)
		}
	case len(unexplained) == 0 || excused && unexplained[0].From.Port() == 0:
		mark = Untested(trial.Kind, symptoms[trial.Kind], excuse)
	case !d.unexplained(r, unexplained[0]):
		mark = Untested(trial.Kind, symptoms[trial.Kind], "connections failed, but a NetworkPolicy or a lack of CPU may be why")
	}
	d.mark(r.Host, mark)
}

// blame lets the cause explain the node's failures that depend on this one.
func (d *diagnosis) blame(f failure, cause *Cause) {
	d.tell(f, cause)
	dependants := map[Kind][]Kind{
		APIServer: {APIService}, DNSServer: {DNSService, DNSCache}, DNSService: {DNSCache}, DNSUpstream: {DNSOutside},
	}[f.kind]
	for _, kind := range dependants {
		d.follows[dependant{f.from, kind}] = cause
	}
	if f.kind == APIService || f.kind == APIServer {
		// A DNS server that cannot reach the API server knows no Service.
		d.follows[dependant{f.from, ""}] = cause
	}
}

// dependant is a kind of trial from a host. Without a kind it is the answers of the DNS servers on that host.
type dependant struct {
	host string
	kind Kind
}

// tell answers the operator's question.
func (d *diagnosis) tell(f failure, cause *Cause) {
	if f.kind == Requested {
		d.asked = cause
		d.answer = fmt.Sprintf("The connection from pod %s to %s fails: see %s on %s.", d.Request.Pod, d.Request.Target, cause.Code, cmp.Or(cause.Host, aFew(cause.others)))
	}
}

func (d *diagnosis) hasEnded(f failure) bool {
	ended := func(host string, address netip.Addr) bool {
		return d.byHost[host] != nil && slices.Contains(d.byHost[host].Ended, address)
	}
	return ended(f.from, f.From.Addr()) || ended(f.to, f.To.Addr())
}

// lacksWayBack reports whether the rule is likely a reverse path filter, such as firewalld's for IPv6, that only follows a lost route.
func (d *diagnosis) lacksWayBack(f failure, taken sighted) bool {
	return taken.Rule.Base.Hook == rules.Prerouting && slices.ContainsFunc(d.causes, func(c *Cause) bool {
		return c.Code == finding.PodRouteBroken && c.Host == taken.host && c.covers(f)
	})
}

func isOfPolicy(rule rules.Place) bool {
	return catalog.Matches(catalog.PolicyRules, rule.Chain.Name) || catalog.Matches(catalog.PolicyRules, rule.Chain.Table)
}

// isOfProxy reports whether kube-proxy refused the packet, as it does for a Service without endpoints.
func isOfProxy(rule rules.Place) bool {
	return rule.IsOneOf([]string{catalog.KubeProxy, "KUBE-SERVICES", "KUBE-EXTERNAL-SERVICES"})
}

func (d *diagnosis) knownCause(f failure) *Cause {
	explains := func(c *Cause) bool {
		switch {
		case c.covers != nil:
			return c.covers(f)
		case !slices.Contains(c.Explains, f.kind):
			return false
		case c.Pods != nil:
			return slices.ContainsFunc(c.Pods, func(p Pod) bool {
				return slices.Contains(p.Addresses, f.From.Addr()) || slices.Contains(p.Addresses, f.To.Addr())
			})
		}
		// kube-proxy's rules act on the node where a connection begins.
		return c.Host == f.from || c.Host == f.to && !slices.Equal(c.Explains, viaServices)
	}
	// Where both ends have a cause, the packet meets the sender's first.
	candidates := lists.Where(d.causes, explains)
	cause, _ := lists.Find(candidates, func(c *Cause) bool { return c.Host == f.from })
	if len(candidates) > 0 {
		return cmp.Or(cause, candidates[0])
	}
	if f.Refusal != "" && f.kind == DNSServer {
		return d.follows[dependant{f.to, ""}]
	}
	if f.kind == DNSServer && d.isGone(f.To.Addr()) {
		cause, _ = lists.Find(d.causes, func(c *Cause) bool { return c.Host == f.from && slices.Equal(c.Explains, viaServices) })
	}
	return cmp.Or(cause, d.follows[dependant{f.from, f.kind}])
}

// what is such as "TCP from pod a/b on node1 to pod c/d on node2".
func (f failure) what() string {
	source, target := f.from, f.Target
	if f.Source != "" {
		source = f.Source + " on " + f.from
	}
	if f.to != "" && f.to != f.from {
		target += " on " + f.to
	}
	return map[uint8]string{TCP: "TCP", UDP: "UDP"}[f.Protocol] + " from " + source + " to " + target
}

func (f failure) outcome() string {
	if f.Refusal != "" {
		return "it answers " + f.Refusal
	}
	return f.Symptom.Words()
}

func policyCause(f failure, taken sighted) Cause {
	c := Cause{
		Code: finding.PolicyBlocks, Severity: node.Info, Host: taken.host,
		Message: fmt.Sprintf("A NetworkPolicy stops %s. On %s that is %s.", f.what(), taken.host, taken.Rule),
		Advice:  "None is needed, unless that connection should work. The policies are listed by " + words.Command("kubectl", "get", "networkpolicies", "-A"),
	}
	if f.kind == Requested {
		c.Key = string(Requested)
	}
	return c
}

func (d *diagnosis) ruleCause(f failure, taken sighted) Cause {
	rule, what := *taken.Rule, f.what()
	if taken.answer {
		what = "the answers to " + what
	}
	c := Cause{Code: finding.FirewallBlocks, Host: taken.host, Key: rule.Chain.String() + rule.Verdict + rule.Comment}
	c.Message = fmt.Sprintf("The firewall of %s stops %s. That is %s.", taken.host, what, rule)
	r := d.byHost[taken.host]
	if r != nil && rule.IsOneOf(r.Plugin.Row().Pods.OwnRules) {
		c.Code, c.Message = finding.PluginUnusable, fmt.Sprintf("On %s the plugin's own rules stop %s, and not for a NetworkPolicy. That is %s.", taken.host, what, rule)
		return c.restartPlugin(r.Plugin, r.Agent, r.NodeName)
	}
	if f.kind == Requested {
		// The rule lets the rest of the cluster's traffic pass, so somebody may have meant it.
		c.Advice = "If that connection should work, narrow or remove the rule. It is shown on " + taken.host + " by " + rule.ListCommand()
		return c
	}
	c.Advice, c.Commands = opening(taken, d.podNetwork(taken.From.Addr().Is6()), cmp.Or(r, d.byHost[f.from]).Plugin)
	// The same rule takes the attempts that nobody watched.
	c.covers = func(other failure) bool {
		return other.From.Port() == 0 && other.Protocol == f.Protocol && (other.from == taken.host || other.to == taken.host)
	}
	return c
}

// podNetwork is what the plugin says, or else the smallest network that holds the pods of every node.
func (d *diagnosis) podNetwork(ipv6 bool) (network netip.Prefix) {
	ofStack := func(p netip.Prefix) bool { return p.Addr().Is6() == ipv6 }
	for _, r := range d.nodes {
		if told, found := lists.Find(r.PodNetworks, ofStack); found {
			return told
		}
		for _, subnet := range lists.Where(r.Subnets, ofStack) {
			network = cmp.Or(network, subnet)
			for network.Bits() > subnet.Bits() || !network.Contains(subnet.Addr()) {
				network = netip.PrefixFrom(network.Addr(), network.Bits()-1).Masked()
			}
		}
	}
	return network
}
