package firewall

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// judge answers every question, and words what stands in the way: one finding for each firewall, and one for the rules
// that somebody wrote.
func (in Input) judge(daemons []daemon) ([]node.Finding, []node.Check) {
	e := in.evidenceOf(daemons)
	answers := lists.Map(in.questions(), e.answer)
	var all []obstacle
	for _, a := range answers {
		all = append(all, a.obstacles...)
	}
	findings := slices.Concat(e.aboutUnlisted(all), e.aboutLosses(answers))
	for _, owner := range e.owners() {
		if d, _ := e.daemon(owner); !d.stuck {
			found := e.about(owner, lists.Where(all, func(o obstacle) bool { return o.owner == owner && !o.unlisted }))
			findings = slices.Concat(findings, found, e.aboutUnknownPlugin(d, found))
		}
	}
	return append(findings, e.aboutClients()...), e.checks(answers)
}

func (e *evidence) owners() []string {
	return append(lists.Map(e.daemons, func(d daemon) string { return d.Name }), "")
}

func (e *evidence) about(owner string, obstacles []obstacle) []node.Finding {
	d, isDaemon := e.daemon(owner)
	// Traffic of a role that the host may not have is left to its check.
	counting := lists.Where(obstacles, func(o obstacle) bool { return o.need == needed || o.need == byRole && o.flow.From == node.FromPods })
	if len(counting) == 0 {
		if why, fix := d.gap(); why != "" {
			return []node.Finding{couldNotTell(owner, owner, "the cluster's traffic now: "+why, fix)}
		}
		return nil
	}
	first := slices.MaxFunc(counting, func(a, b obstacle) int { return int(a.weight - b.weight) })
	worst := lists.Where(counting, func(o obstacle) bool { return o.weight == first.weight })
	subject, name := owner, owner
	if !isDaemon {
		subject, name = subjectOf(first.Base), "this host's firewall"
	}
	switch {
	case first.weight == unknown && first.Certain:
		return []node.Finding{couldNotTell(subject, name, traffic(worst)+": "+first.doubt, e.fix(d, obstacles))}
	case first.weight == unknown:
		return []node.Finding{couldNotTell(subject, name, traffic(worst)+": "+first.doubt,
			"give cluster_nodes and kube_pods_subnet if you have not, and run the connectivity playbook to try it with real packets.")}
	}
	f := finding.New(finding.FirewallBlocks, subject, blockage(d, name, worst), e.fix(d, obstacles))
	if first.weight == probable {
		f.Message += " Real pods may still get through: " + first.doubt + "."
		return []node.Finding{f}
	}
	return []node.Finding{f.Blocking()}
}

func subjectOf(chain rules.ChainName) string {
	return node.Object{Kind: node.KindChain, Family: chain.Family, Table: chain.Table, Name: chain.Name, Legacy: chain.IsLegacy()}.String()
}

func couldNotTell(subject, name, what, fix string) node.Finding {
	return finding.New(finding.NotChecked, subject, "could not tell whether "+name+" lets through "+what+".", fix).As(node.Info)
}

func blockage(d daemon, name string, blocked []obstacle) string {
	verb := " blocks "
	switch {
	case d.Running:
		verb = " is on and blocks "
	case d.Enabled:
		verb = " starts at the next boot, and will then block "
	}
	sentences := []string{name + verb + traffic(blocked) + "."}
	var causes []string
	for _, o := range blocked {
		// What a firewall does by default needs no pointing at.
		if o.owner == "" || !o.isDefault() {
			causes = lists.Union(causes, named(o.Place))
		}
	}
	if len(causes) > 0 {
		sentences = append(sentences, "The cause is "+aFew(causes)+".")
	}
	if o, tested := lists.Find(blocked, func(o obstacle) bool { return o.loss != nil }); tested {
		sentence := "A test connection " + o.loss.Leg.Words() + " failed."
		if rule := o.loss.Rule; rule != nil && !slices.Contains(causes, named(*rule)) {
			sentence = "A test connection " + o.loss.Leg.Words() + " was stopped by " + rule.String() + "."
		}
		sentences = append(sentences, sentence)
	}
	if len(d.Unsaved) > 0 {
		sentences = append(sentences, "This is its saved configuration. A reload or a reboot discards "+aFew(d.Unsaved)+".")
	}
	return strings.Join(sentences, " ")
}

func (o obstacle) isDefault() bool { return o.Default || o.IsPolicy() }

// named is a rule with the command that shows it.
func named(place rules.Place) string {
	text := place.String()
	if place.Exit != nil {
		text += ", to which " + rules.Place{Chain: place.Chain, Label: *place.Exit, Verdict: "return"}.String() + " sends packets past the rest of the chain"
	}
	if place.Origin != "" {
		return text
	}
	return text + " (see: " + place.ListCommand() + ")"
}

func (q question) traffic() string { return strings.TrimSpace(q.what + " " + q.whom) }

// traffic names each kind once, and the ports of one peer together.
func traffic(obstacles []obstacle) string {
	var phrases []string
	for _, group := range lists.GroupBy(obstacles, func(o obstacle) string { return cmp.Or(o.whom, o.what) }) {
		phrase := strings.TrimSpace(words.And(lists.Union(nil, lists.Map(group, func(o obstacle) string { return o.what })...)) + " " + group[0].whom)
		if protocol := group[0].Protocol; protocol == unix.IPPROTO_UDP && group[0].whom == "" && !slices.ContainsFunc(group, func(o obstacle) bool { return o.Protocol != protocol }) {
			phrase = "UDP " + phrase + ", DNS included"
		}
		if !slices.ContainsFunc(group, func(o obstacle) bool { return !o.IPv6 || o.Protocol == unix.IPPROTO_ICMPV6 }) {
			phrase += " over IPv6"
		}
		phrases = append(phrases, phrase)
	}
	if last := len(phrases) - 1; last > 0 {
		return strings.Join(phrases[:last], ", ") + ", and " + phrases[last]
	}
	return strings.Join(phrases, "")
}

// aboutUnlisted says that the rules go by a list of nodes which is not whole.
func (e *evidence) aboutUnlisted(obstacles []obstacle) []node.Finding {
	shutOut := lists.Where(obstacles, func(o obstacle) bool {
		d, _ := e.daemon(o.owner)
		return o.unlisted && o.weight == certain && !d.stuck
	})
	if len(shutOut) == 0 {
		return nil
	}
	own := words.And(lists.Union(nil, lists.Map(shutOut, func(o obstacle) string { return o.Other.Addr().String() })...))
	return []node.Finding{finding.New(finding.FirewallBlocks, "cluster_nodes",
		"cluster_nodes lacks this host's own "+own+", and the firewall admits no node that it lacks. Nodes with the same list would shut this host out.",
		"give every node's addresses in cluster_nodes, in each IP stack of the cluster and with this host's "+own+", and run again.").Blocking()}
}

// aboutLosses reports the test connections that neither a rule nor a route explains.
func (e *evidence) aboutLosses(answers []answer) []node.Finding {
	lost := lists.Where(answers, func(a answer) bool { return a.lost != nil && a.lost.Detour == nil })
	if len(lost) == 0 {
		return nil
	}
	legs := lists.Union(nil, lists.Map(lost, func(a answer) string { return a.leg.Words() })...)
	f := finding.New(finding.HostPathFailed, "host path test", "test connections "+words.And(legs)+" failed, although no firewall rule dropped their packets.",
		"look for a rule that rewrites or marks these packets (nft list ruleset), a filter that is added to new interfaces "+
			"(tc filter, or an eBPF agent), an IPsec policy (ip xfrm policy), or a daemon that configures every new interface.")
	if slices.ContainsFunc(lost, func(a answer) bool {
		return e.unlikePods(*a.question) == "" && (a.leg != node.PodToPod || !e.Cluster.Plugin.Pods.Switched)
	}) {
		return []node.Finding{f.Blocking()}
	}
	f.Message += " Real pods may still get through: " + cmp.Or(e.unlikePods(*lost[0].question), "the plugin does not use the host's forwarding") + "."
	return []node.Finding{f}
}

// aboutUnknownPlugin is a warning for a managed firewall, since the operator then expects every port to be open.
func (e *evidence) aboutUnknownPlugin(d daemon, others []node.Finding) []node.Finding {
	if !e.Cluster.PluginUnknown || len(others) > 0 && !d.managed || !e.mayBlockAnyPlugin(d.Name) {
		return nil
	}
	doubt := couldNotTell(cmp.Or(d.Name, "netfilter"), cmp.Or(d.Name, "this host's firewall"), "the network plugin's tunnel and ports: the plugin is not known",
		"set kube_network_plugin, or set network_tunnels and open the plugin's other ports yourself.")
	if d.managed {
		doubt = doubt.As(node.Warning)
	}
	return []node.Finding{doubt}
}

func aFew(items []string) string {
	const shown = 5
	if len(items) > shown {
		items = append(slices.Clone(items[:shown]), fmt.Sprintf("%d more", len(items)-shown))
	}
	return words.And(items)
}
