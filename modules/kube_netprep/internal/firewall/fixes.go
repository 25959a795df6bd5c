package firewall

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/firewall/firewalld"
	"kube_netprep/modules/kube_netprep/internal/firewall/handwritten"
	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/firewall/ufw"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// fix opens what the obstacles of one owner take, or may take. That includes the traffic which the cluster can do
// without, and that of every role when the roles are not known.
func (e *evidence) fix(d daemon, obstacles []obstacle) string {
	var advice string
	var commands []string
	if d.Name == "" {
		advice = "add the same rules to the file that loads your firewall at boot, and "
		if commands = handwritten.Commands(e.Cluster.insertions(obstacles)); len(commands) > 0 && len(e.daemons) == 0 {
			commands = append(commands, e.guardCommands(namingEachAddress)...)
		}
	} else {
		advice, commands = e.daemonsCommands(d, obstacles)
	}
	if len(commands) == 0 {
		return "remove or narrow that rule, so that it spares the cluster's nodes and pods. kube_netprep does not overrule a rule of yours."
	}
	script, unknown := withVariables(words.Script(commands...))
	if len(unknown) > 0 {
		advice = "give cluster_nodes and kube_pods_subnet to get exact commands, or set " + words.And(unknown) + " in your shell and "
	}
	if slices.ContainsFunc(obstacles, func(o obstacle) bool { return o.need == byRole }) && !d.managed {
		advice = "node_roles is not set, so this opens the ports of every role; " + advice
	}
	return beforeAReload(d.HostFirewall) + advice + "run: " + script
}

// dialects print the openings of the firewalls that have commands of their own.
var dialects = map[string]struct {
	incoming func(node.HostFirewall, []node.Opening, bool) []string
	outgoing func(node.HostFirewall, []node.Opening) []string
}{
	node.Firewalld: {firewalld.Commands, firewalld.OutgoingCommands},
	node.UFW:       {func(f node.HostFirewall, openings []node.Opening, _ bool) []string { return ufw.Commands(f, openings) }, ufw.OutgoingCommands},
}

func (e *evidence) daemonsCommands(d daemon, obstacles []obstacle) (advice string, commands []string) {
	var flows []node.Flow
	outgoing, inTheWay := needs{}, false
	for _, o := range obstacles {
		if o.Undo != "" {
			commands = lists.Union(commands, o.Undo)
		}
		overrules := o.Certain && !o.isDefault() && o.Undo == ""
		switch {
		case o.Base.Hook == rules.Prerouting:
		case o.Base.Hook == rules.Output:
			for _, opening := range e.Cluster.outgoingOpenings(*o.question) {
				opening.First = overrules
				outgoing[opening] = nil
			}
		case o.flow.Protocol != "":
			// Only a policy can get ahead of such a rule, and it knows the pods by their address.
			d.DeniesInEveryZone = d.DeniesInEveryZone || d.Name == node.Firewalld && overrules && o.flow.From == node.FromPods
			if inTheWay = inTheWay || overrules; !hasFlow(flows, o.flow) {
				flows = append(flows, o.flow)
			}
		}
	}
	if d.Unreadable != "" {
		return "", nil
	}
	if len(outgoing) > 0 {
		commands = append(commands, dialects[d.Name].outgoing(d.HostFirewall, outgoing.sorted())...)
	}
	if d.managed || len(flows) == 0 {
		return "", commands
	}
	if len(commands) == 0 {
		advice = "set manage_firewall: true, or "
	}
	openings := e.Cluster.openings(d.HostFirewall, flows, inTheWay || d.ClosedZones)
	maps.DeleteFunc(openings, func(o node.Opening, _ []string) bool {
		// A fix only opens. ufw's openings for the pods stand alone, so those that nothing calls for can be left out.
		return o.Kind == node.NothingElseToPods || d.Name == node.UFW && o.Protocol == node.AnyProtocol && !slices.ContainsFunc(obstacles, callsFor(o))
	})
	if d.Name == node.Firewalld {
		openings = openings.without(d.Theirs)
	}
	return advice, slices.Concat(commands, dialects[d.Name].incoming(d.HostFirewall, openings.sorted(), inTheWay), e.guardCommands(d.HostFirewall))
}

func callsFor(opening node.Opening) func(obstacle) bool {
	return func(o obstacle) bool {
		if opening.Kind == node.ToHost {
			return o.flow.Protocol == node.AnyProtocol && o.Base.Hook == rules.Input
		}
		return o.Base.Hook == rules.Forward && (opening.Kind == node.TranslatedToPods || !o.Translated || o.Later)
	}
}

// outgoingOpenings let the host send to the peers of a question. manage_firewall makes none of this kind.
func (c Cluster) outgoingOpenings(q question) []node.Opening {
	o := node.Opening{Kind: node.FromHost, Protocol: q.flow.Protocol, IPv6: q.IPv6}
	if q.Protocol == unix.IPPROTO_ICMPV6 {
		o.Protocol, o.Source = node.ICMPv6, node.AnyIPv6
		return []node.Opening{o}
	}
	if len(q.flow.Ports) > 0 {
		o.Ports = q.flow.Ports[0]
	}
	who := q.flow.From
	if who == node.FromClients && q.whom == fromTheNodes {
		who = node.FromNodes
	}
	return c.from(o, who, q.IPv6)
}

// namingEachAddress stands for rules that somebody wrote. Their openings have the shape of those of ufw.
var namingEachAddress = node.HostFirewall{Name: node.UFW}

// insertions put the openings for each obstacle just before it. Whatever comes earlier keeps its say, above all the
// plugin's chains, which enforce NetworkPolicy.
func (c Cluster) insertions(obstacles []obstacle) (all []handwritten.Insertion) {
	for _, o := range obstacles {
		// A rule that somebody aimed is overruled only for what the cluster cannot do without.
		if o.TakesAll || o.Certain && o.need != optional {
			for _, opening := range c.openingsAt(o) {
				all = append(all, handwritten.Insertion{Before: o.Place, Opening: opening, Answers: o.Later})
			}
		}
	}
	return all
}

func (c Cluster) openingsAt(o obstacle) []node.Opening {
	flow := o.flow
	switch {
	case o.In == nil || o.Protocol == unix.IPPROTO_ICMPV6 && o.Out == nil:
		return c.outgoingOpenings(*o.question)
	case flow.Protocol == node.AnyProtocol:
		return lists.Where(c.podOpenings(namingEachAddress, o.IPv6), func(opening node.Opening) bool {
			switch opening.Kind {
			case node.ToHost:
				return o.Out == nil
			case node.ThroughHost, node.ToPods:
				return o.Out != nil && !o.Translated && (opening.From != node.FromNodes || opening.Source.IsValid())
			}
			return opening.Kind == node.TranslatedToPods && o.Translated && !o.Base.IsBeforeTracking()
		})
	case o.whom == fromTheNodes && flow.From == node.FromClients && !o.TakesAll:
		flow.From = node.FromNodes
	case o.TakesAll && flow.From == node.FromNodes && hasFlow(c.AllFlows, node.Flow{Protocol: flow.Protocol, Ports: flow.Ports, From: node.FromClients}):
		// The clients include the nodes.
		flow.From = node.FromClients
	}
	return c.openings(namingEachAddress, []node.Flow{flow}, false).inStack(o.IPv6)
}

func (n needs) inStack(ipv6 bool) []node.Opening {
	return lists.Where(n.sorted(), func(o node.Opening) bool { return o.IPv6 == ipv6 })
}

// beforeAReload begins a fix that ends in a reload of firewalld, if that reload could shut someone out.
func beforeAReload(firewall node.HostFirewall) string {
	var effects []string
	if len(firewall.Unsaved) > 0 {
		effects = append(effects, "discards "+aFew(firewall.Unsaved))
	}
	if len(firewall.Closing) > 0 {
		effects = append(effects, "loads "+aFew(firewall.Closing))
	}
	if effects == nil {
		return ""
	}
	return "a reload " + strings.Join(effects, ", and ") + ", so first make sure that this shuts nobody out, SSH above all; then "
}

var placeholder = regexp.MustCompile(`<(NODE_NETWORK6?|POD_SUBNET6?|source|link|peer)>`)

// withVariables turns each name in angle brackets into a shell variable. Those that the operator must set are checked
// before anything runs, so that a fix which is pasted too soon changes nothing.
func withVariables(script string) (_ string, unknown []string) {
	var checks string
	for _, match := range placeholder.FindAllStringSubmatch(script, -1) {
		if name := match[1]; name == strings.ToUpper(name) && !slices.Contains(unknown, name) {
			unknown, checks = append(unknown, name), checks+` "${`+name+`:?}"`
		}
	}
	// The brackets have made their word a quoted one. Two quotes in a row mean nothing to a shell, wherever they stand.
	script = strings.ReplaceAll(placeholder.ReplaceAllString(script, `'"$$$1"'`), "''", "")
	if checks != "" {
		script = words.Script(":"+checks, script)
	}
	return script, unknown
}
