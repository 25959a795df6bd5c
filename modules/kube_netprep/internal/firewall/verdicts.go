package firewall

import (
	"slices"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// weight says how sure it is that something keeps the cluster from working.
type weight int

const (
	// unknown could not be told. probable is certain for the traffic as it was asked, from which real pods may differ.
	unknown weight = iota + 1
	probable
	certain
)

// obstacle is a rule that takes the traffic of a question, or may take it.
type obstacle struct {
	*question
	rules.Denial
	// owner is firewalld or ufw, or empty for a rule that somebody wrote.
	owner  string
	weight weight
	// doubt says why it is not certain.
	doubt string
	// loss is the test connection that it took, if it took one.
	loss *node.Loss
}

// answer is all that is known of a question.
type answer struct {
	*question
	obstacles []obstacle
	// worked says that a test connection went this way. lost is one that failed, although no rule took it.
	worked bool
	lost   *node.Loss
}

// answer weighs the rules and the packets. Packets overrule the reading wherever they met the same rules as real pods will.
func (e *evidence) answer(q question) answer {
	a, read := answer{question: &q}, e.read(q)
	for _, denial := range read.Denials {
		o := e.obstacle(&q, denial)
		if !denial.Certain {
			o.weight, o.doubt = unknown, "that depends on "+read.DependsOn+" in "+named(read.Doubt)
		}
		a.obstacles = append(a.obstacles, o)
	}
	loss, lost := lists.Find(e.Packets.Losses, q.wasLostAs)
	switch {
	case lost:
		e.explain(&a, loss, read.Outcome)
	case e.Packets.Tested && !e.Packets.Stale && q.leg != "" && e.unlikePods(q) == "" && !slices.ContainsFunc(e.Packets.Losses, q.wasKeptBackBy):
		a.worked = true
		a.obstacles = lists.Where(a.obstacles, func(o obstacle) bool {
			d, isDaemon := e.daemon(o.owner)
			return isDaemon && (!d.Running || d.changes || len(d.Unsaved) > 0)
		})
	}
	return a
}

func (q question) wasLostAs(loss node.Loss) bool {
	if loss.IPv6 != q.IPv6 || loss.Discovery {
		return loss.IPv6 == q.IPv6 && q.name == podDiscovery && !q.Outward
	}
	// A loss that an older release recorded has no port.
	return loss.Leg == q.leg && loss.Protocol.Number() == q.Protocol && (loss.Port == 0 || port(int(loss.Port)) == q.Ports)
}

func (q question) wasKeptBackBy(loss node.Loss) bool { return loss.Discovery && q.IPv6 }

// explain adds what a failed test connection shows.
func (e *evidence) explain(a *answer, loss node.Loss, read rules.Outcome) {
	q := a.question
	if loss.Rule == nil && len(loss.Suspects) == 0 {
		a.lost = &loss
		return
	}
	for _, place := range e.takers(*q, loss) {
		// The plugin's accept will come first, unless a rule skips it. The reading knows which.
		overridden := q.accepted != "" && place.Base.Hook == q.credit().hook && e.isOpenToPlugins(place.Base) && (q.accepted == catalog.Inserted || place.IsPolicy())
		o := e.obstacle(q, rules.Denial{Place: place, Certain: true})
		d, isDaemon := e.daemon(o.owner)
		if overridden || e.isForeign(place) || isDaemon && d.changes || e.Packets.Stale && (isDaemon || read != rules.Undecided) {
			continue
		}
		// A loaded rule of firewalld or ufw does not say whether somebody wrote it.
		o.loss, o.Default = &loss, isDaemon
		if i := slices.IndexFunc(a.obstacles, func(seen obstacle) bool {
			return seen.Certain && seen.owner == o.owner && (isDaemon || seen.Base.Is(place.Base))
		}); i >= 0 {
			a.obstacles[i].loss = &loss
			continue
		}
		if why := e.unlikePods(*q); why != "" && o.weight == certain {
			o.weight, o.doubt = probable, why
		}
		if place.Origin != "" && (q.accepted != "" && e.isOpenToPlugins(place.Base) || e.hasPluginsRules(place.Base)) {
			o.weight, o.doubt = unknown, "the plugin's own rules in "+place.Base.String()+" may be all that is needed"
		}
		a.obstacles = append(a.obstacles, o)
	}
}

// takers is the rule that the trace named. Where packets cannot be traced, reading names it, or else only its chain is known.
func (e *evidence) takers(q question, loss node.Loss) (places []rules.Place) {
	if loss.Rule != nil {
		return []rules.Place{*loss.Rule}
	}
	for _, denial := range rules.Judge(e.bases, q.Connection, nil).Denials {
		if denial.Certain && slices.ContainsFunc(loss.Suspects, denial.Base.Is) {
			return []rules.Place{denial.Place}
		}
	}
	return lists.Map(loss.Suspects, func(chain rules.ChainName) rules.Place {
		return rules.Place{Chain: chain, Base: chain, Label: rules.Label{Origin: "a rule in or below " + chain.String() + ", where packets cannot be traced"}}
	})
}

// unlikePods says why the test's pods may have fared otherwise than real ones will.
func (e *evidence) unlikePods(q question) string {
	switch link := e.Cluster.Plugin.Pods.Interface; {
	case len(ofStack(e.Cluster.Pods, q.IPv6)) == 0:
		return "kube_pods_subnet is not set, so the test's addresses are not theirs"
	case link == "":
		return noKnownPlugin
	case e.Packets.PodLinkTaken:
		return "the host still has an interface " + link + ", so the test had to use another name"
	}
	return ""
}

const noKnownPlugin = "kube_network_plugin names no known plugin, so neither the names of its interfaces nor the rules that it adds are known"

func (e *evidence) hasPluginsRules(chain rules.ChainName) bool {
	return slices.ContainsFunc(e.bases, func(b rules.Base) bool { return b.Is(chain) && firstOf(b, e.Cluster.Plugin.Pods.OwnRules) >= 0 })
}

// obstacle weighs a rule that surely takes the traffic as it was asked.
func (e *evidence) obstacle(q *question, denial rules.Denial) obstacle {
	o := obstacle{question: q, Denial: denial, owner: e.ownerOf(denial.Place), weight: certain}
	if !denial.Certain {
		return o
	}
	plugin, ofPods := e.Cluster.Plugin, q.flow.From == node.FromPods
	open := ofPods && e.isOpenToPlugins(denial.Base)
	d, isDaemon := e.daemon(o.owner)
	switch toHost := open && denial.Base.Hook == rules.Input; {
	case isDaemon && !d.Running && !e.Boots:
		o.weight, o.doubt = unknown, "it is enabled but not running, and systemd did not start this host"
	case q.need == byRole:
		o.weight, o.doubt = unknown, denial.String()+" takes it, but only some roles need it, and node_roles is not set"
	case toHost && plugin.Pods.AdmitsPods:
		o.weight, o.doubt = unknown, named(denial.Place)+" takes it, but "+plugin.Name+" usually accepts it ahead of that"
	case toHost && plugin.Pods.MayAdmitPods && !e.hasPluginsRules(denial.Base):
		o.weight, o.doubt = probable, plugin.Name+" accepts its pods' traffic to the node ahead of that, unless it is set up not to, as kubespray does"
	case open && plugin.Pods.Interface == "":
		o.weight, o.doubt = probable, noKnownPlugin
	case ofPods && plugin.Pods.Switched && (denial.Base.Hook == rules.Prerouting || q.In != nil && q.Out != nil):
		o.weight, o.doubt = probable, plugin.Name+" carries much of its pods' traffic past the host's forwarding, though not what leaves the cluster"
	}
	return o
}

// mayBlockAnyPlugin reports whether a firewall keeps some port from the nodes that an unknown plugin could use.
func (e *evidence) mayBlockAnyPlugin(owner string) bool {
	tunnels := node.Flow{Protocol: node.UDP, Ports: node.Ports{{First: 1024, Last: 65535}}, From: node.FromNodes}
	return slices.ContainsFunc(e.Cluster.stacksOf(tunnels), func(ipv6 bool) bool {
		q := e.Cluster.incoming(tunnels, ipv6)[0]
		// Our openings admit only the ports that are known.
		q.unlisted = true
		return slices.ContainsFunc(e.read(q).Denials, func(d rules.Denial) bool { return e.ownerOf(d.Place) == owner })
	})
}
