package advice

import (
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/podpath"
	"kube_netprep/modules/kube_netprep/internal/words"
)

const hostPathSubject = "host path test"

// hostPath words what the host path test found, or what the rules make certain. What firewalld or ufw took is left to
// the finding about that firewall, and a detour to podRoutes.
func hostPath(h host) (found []node.Finding) {
	path := h.facts.HostPath
	if path.Skipped != "" {
		found = append(found, finding.New(finding.HostPathUntested, hostPathSubject,
			"pod traffic was not sent through this host's firewall and routes: "+path.Skipped+".",
			"see docs/host-path-test.md for what the test needs."))
	}

	var filtered, doubted, unexplained []node.Loss
	for _, loss := range path.Losses {
		switch {
		case loss.Detour != nil || podpath.LeftTo(loss, h.facts) != "":
		case podpath.Doubt(h.Profile, loss) != "":
			doubted = append(doubted, loss)
		case len(podpath.Chains(loss)) == 0:
			unexplained = append(unexplained, loss)
		default:
			filtered = append(filtered, loss)
		}
	}
	closed := lists.Where(path.Closed, func(c node.ClosedFlow) bool {
		if len(h.Options.ClusterNodes) > 0 && len(podpath.OfStack(podpath.Peers(h.Profile), c.IPv6)) == 0 {
			return false
		}
		opened := h.Plugin.Pods.AdmitsTunnel && c.Flow.Protocol != node.TCP && c.Rule.Base.OfIPTables() && c.Rule.Base.Table == "filter"
		return !opened && podpath.FirewallOf([]node.FilterChain{c.Rule.Base}, &c.Rule, h.facts) == ""
	})

	switch {
	case len(filtered) > 0 || len(closed) > 0 && len(h.Options.ClusterNodes) > 0:
		found = append(found, ownRulesBlock(h, filtered, closed))
	case len(closed) > 0:
		found = append(found, finding.New(finding.HostPathUntested, subjectOf(closed[0].Rule.Base),
			asMessage(closedSentences(closed))+" That matters if the cluster has other nodes on this network.",
			"set cluster_nodes, and run again to get the rules to add."))
	case len(doubted) > 0:
		found = append(found, finding.New(finding.HostPathUntested, hostPathSubject,
			asMessage(lossSentences(doubted, path.Tested))+" That may do no harm: "+podpath.Doubt(h.Profile, doubted[0])+".",
			"if pods cannot connect once the cluster runs, accept the pod subnets there."))
	case !path.Tested && len(path.Losses) == 0:
		found = append(found, untestedPolicies(h)...)
	}
	if len(unexplained) > 0 {
		found = append(found, weighed(h, unexplained, finding.New(finding.HostPathFailed, hostPathSubject,
			"test connections "+podpath.Legs(unexplained)+" failed, although no firewall rule dropped their packets.",
			"look for a rule that rewrites or marks these packets (nft list ruleset), a filter that is added to new interfaces "+
				"(tc filter, or an eBPF agent), an IPsec policy (ip xfrm policy), or a daemon that configures every new interface.")))
	}
	return found
}

// ownRulesBlock is the one finding about rules that no firewall daemon manages.
func ownRulesBlock(h host, losses []node.Loss, closed []node.ClosedFlow) node.Finding {
	var chains []node.FilterChain
	for _, loss := range losses {
		chains = append(chains, podpath.Chains(loss)...)
	}
	chains = append(chains, lists.Map(closed, func(c node.ClosedFlow) node.FilterChain { return c.Rule.Base })...)
	message := asMessage(slices.Concat(lossSentences(losses, h.facts.HostPath.Tested), closedSentences(closed)))
	f := finding.New(finding.FirewallBlocks, subjectOf(chains[0]), message, rulesToAdd(h, losses, closed))
	if len(closed) > 0 && len(h.Options.ClusterNodes) > 0 {
		return f.Blocking()
	}
	return weighed(h, losses, f)
}

// weighed makes the finding block if one of its losses is proof, and otherwise says why none is.
func weighed(h host, losses []node.Loss, f node.Finding) node.Finding {
	if slices.ContainsFunc(losses, func(loss node.Loss) bool { return podpath.Unproven(h.Profile, h.facts, loss) == "" }) {
		return f.Blocking()
	}
	f.Message += " Real pods may still get through: " + podpath.Unproven(h.Profile, h.facts, losses[0]) + "."
	return f
}

// asMessage begins in lower case, as a message follows its code.
func asMessage(sentences []string) string {
	text := strings.Join(sentences, " ")
	return strings.ToLower(text[:1]) + text[1:]
}

func subjectOf(chain node.FilterChain) string {
	legacy := strings.HasSuffix(chain.Program, "-legacy")
	return node.Object{Kind: node.KindChain, Family: chain.Family, Table: chain.Table, Name: chain.Name, Legacy: legacy}.String()
}

// lossSentences has one sentence for each cause. They hold no pod's address, which differs from run to run.
func lossSentences(losses []node.Loss, tested bool) []string {
	cause := func(loss node.Loss) string {
		switch {
		case loss.Rule == nil:
			return "failed. Packets cannot be traced there, but the likely cause is " + words.Or(lists.Map(loss.Suspects, node.FilterChain.String))
		case loss.Discovery:
			return "failed, because IPv6 neighbour discovery was stopped by " + podpath.Named(*loss.Rule)
		case tested:
			return "were stopped by " + podpath.Named(*loss.Rule)
		}
		return "would be stopped by " + podpath.Named(*loss.Rule)
	}
	return lists.Map(lists.GroupBy(losses, cause), func(group []node.Loss) string {
		return "Connections " + podpath.Legs(group) + " " + cause(group[0]) + "."
	})
}

func closedSentences(closed []node.ClosedFlow) []string {
	return lists.Map(lists.GroupBy(closed, func(c node.ClosedFlow) node.FilterRule { return c.Rule }), func(group []node.ClosedFlow) string {
		flows := lists.Union(nil, lists.Map(group, func(c node.ClosedFlow) string { return c.Flow.String() })...)
		return "Traffic from other nodes to " + words.And(flows) + " would be stopped by " + podpath.Named(group[0].Rule) + "."
	})
}

// untestedPolicies says that nothing is known of a forward chain which drops what no rule accepts.
func untestedPolicies(h host) []node.Finding {
	chains := lists.Where(h.facts.Netfilter.ForwardDrop, func(o node.Object) bool {
		chain := node.FilterChain{Family: o.Family, Table: o.Table, Name: o.Name, Program: "nft"}
		if o.Name == "FORWARD" && o.Family != "inet" {
			chain.Program = o.Family + "tables"
		}
		opened := chain.OfIPTables() && o.Table == "filter" && h.Plugin.Pods.Forward != ""
		inUse := o.Family == "inet" || o.Family == "ip" && h.Options.IPv4 || o.Family == "ip6" && h.Options.IPv6
		return inUse && !opened && podpath.FirewallOf([]node.FilterChain{chain}, nil, h.facts) == ""
	})
	if len(chains) == 0 || h.InUse || !podpath.Applies(h.Profile) || h.facts.HostPath.Skipped != "" {
		return nil
	}
	return []node.Finding{finding.New(finding.HostPathUntested, chains[0].String(),
		"the policy of "+words.AFew(chains)+" is drop, and reading its rules did not settle whether they accept pod traffic.",
		"run without check mode and without verify: never, which tests it with packets.")}
}

// HostPathFailedEarlier repeats for check mode what only packets could show, unless today's findings say as much.
func HostPathFailedEarlier(recorded, current []node.Finding, hostChanged bool) (found []node.Finding) {
	for _, f := range recorded {
		said := slices.ContainsFunc(current, func(c node.Finding) bool { return c.Code == f.Code && c.Subject == f.Subject })
		// Their files are read, and those show whether the fix was made.
		mended := hostChanged && (f.Subject == "firewalld" || f.Subject == "ufw")
		if said || mended {
			continue
		}
		f.Message += " The last real run found that, and check mode does not test."
		if hostChanged {
			f.Message += " The host's rules or routes have changed since."
			f.Fix = "run without check mode, to test again. The fix was: " + f.Fix
		}
		found = append(found, f)
	}
	return found
}

// HostPathPassIsStale keeps check mode from standing on a pass that no longer describes the host, unless today's
// findings already speak of the host path.
func HostPathPassIsStale(current []node.Finding) []node.Finding {
	spokenOf := []node.Code{finding.HostPathUntested, finding.FirewallBlocks, finding.PodRouteCaptured}
	if slices.ContainsFunc(current, func(f node.Finding) bool { return slices.Contains(spokenOf, f.Code) }) {
		return nil
	}
	return []node.Finding{finding.New(finding.HostPathUntested, hostPathSubject,
		"the host's firewall rules or routes have changed since the test last passed, and check mode does not test.",
		"run without check mode, to test again.")}
}
