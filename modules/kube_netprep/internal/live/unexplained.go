package live

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// unexplained makes a cause for a failure that no rule, route or setting explains. It reports whether the fault is certain.
func (d *diagnosis) unexplained(r *Report, f failure) bool {
	var c Cause
	where := d.lastSeen(f)
	silent := f.Symptom == node.NoAnswer || f.Symptom == node.Mute
	// A responder stops waiting for a caller that has long been silent, and its pods then refuse.
	mayHaveStopped := f.Symptom == node.Refused && (f.kind == PodsTCP || f.kind == PodsUDP || f.kind == PodsLarge)
	switch starved := slices.Contains(d.Busy, f.to) || d.byHost[f.to] != nil && d.byHost[f.to].Starved; {
	case f.Symptom == node.NotSent:
		return false
	case (silent || mayHaveStopped) && (r.Starved || starved):
		c = Cause{
			Code: finding.NotExamined, Host: f.from, Key: "starved", Advice: "Run the doctor again, or raise kube_netprep_doctor_timeout.",
			Message: fmt.Sprintf("%s failed while one of the nodes had no CPU for it, so that proves nothing.", f.what()),
		}
		d.tell(f, d.add(c))
		return false
	case silent && f.Source != "" && where != inNetwork && d.mayBePolicy(f) != "":
		c = d.lost(f, where)
		c.Severity, c.Key = node.Warning, "policy"
		c.Message += " A NetworkPolicy may be the cause, since " + d.mayBePolicy(f) + "."
		c.Advice = "If no policy forbids that connection, ask the plugin's own tools where it drops the packets."
		c.covers = nil
		d.tell(f, d.add(c))
		return false
	case f.kind == APIServer || f.kind == APIService:
		c = d.apiCause(f)
	case f.kind == OwnPod:
		c = Cause{Code: finding.PodUnreachable, Host: f.from, Key: "silent", Explains: kinds}
		c.Message = fmt.Sprintf("%s cannot connect to %s, which runs there: %s. Its interface and routes look right, and no rule of the node was seen to stop it.", f.from, f.Target, f.outcome())
		c.Pods = []Pod{f.targetPod()}
		c = c.replacePods(c.Pods)
	case f.kind == PodsTCP || f.kind == PodsUDP || f.kind == PodsLarge || f.kind == Requested:
		c = d.lost(f, where)
	default:
		c = d.dnsCause(r, f, where)
	}
	cause := d.add(c)
	if f.kind == OwnPod {
		cause.Pods = append(cause.Pods, f.targetPod())
	}
	d.blame(f, cause)
	return true
}

func (f failure) targetPod() Pod { return Pod{Name: f.Pod, Addresses: []netip.Addr{f.To.Addr()}} }

// mayBePolicy says why a policy could have taken the packet unseen. It is empty when none could.
func (d *diagnosis) mayBePolicy(f failure) string {
	for _, r := range []*Report{d.byHost[f.from], d.byHost[f.to]} {
		switch {
		case r == nil:
		case r.Plugin.Switched:
			return r.Plugin.Name + " carries packets where no trace can follow them"
		case len(r.Untraced) > 0 && (len(r.Plugin.Row().Pods.OwnRules) > 0 || r.Agent.EmbedsProxy):
			return "the rules of " + r.Host + " cannot be traced"
		case f.From.Port() == 0 && slices.ContainsFunc(d.causes, func(c *Cause) bool { return c.Code == finding.PolicyBlocks }):
			return "one stops other pods, and not every connection was traced"
		}
	}
	return ""
}

// The places where a packet is lost, beside the hosts.
const inNetwork, nowhereKnown = "\x00network", ""

// lastSeen returns the host on which the packets or their answers were lost, or one of the other places.
func (d *diagnosis) lastSeen(f failure) string {
	from, to := d.byHost[f.from], d.byHost[f.to]
	if f.From.Port() == 0 || !from.Watched || to == nil || !to.Watched {
		return nowhereKnown
	}
	seen := d.seen(f.Attempt)
	was := func(r *Report, answer, leaving bool) bool {
		return slices.ContainsFunc(seen, func(s sighted) bool {
			outer := slices.ContainsFunc(r.Tunnels, func(t Tunnel) bool { return t.Name == s.Link }) || slices.ContainsFunc(r.Networks, func(a HostAddress) bool { return a.Link == s.Link })
			return s.host == r.Host && s.answer == answer && (!leaving || s.Leaving && outer)
		})
	}
	switch {
	case from == to || !was(from, false, true):
		return f.from
	case !was(to, false, false):
		return inNetwork
	case !was(to, true, true):
		return f.to
	case !was(from, true, false):
		return inNetwork
	}
	return f.from
}

// lost says where the packets of a connection between pods were last seen.
func (d *diagnosis) lost(f failure, where string) Cause {
	c := Cause{Code: finding.TrafficLost, Host: cmp.Or(where, f.from), Message: fmt.Sprintf("%s fails: %s.", f.what(), f.outcome())}
	c.covers = func(other failure) bool {
		return other.kind != APIServer && (other.from == c.Host || other.to == c.Host)
	}
	taken, byProxy := lists.Find(d.seen(f.Attempt), func(s sighted) bool { return s.Rule != nil && isOfProxy(*s.Rule) })
	switch {
	case f.kind == Requested && f.Refusal != "":
		c.Code, c.Host, c.Message = finding.DNSBroken, f.from, fmt.Sprintf("The cluster's DNS has no address for %s: it answers %s.", d.Request.Target, f.Refusal)
		c.Advice = "Check the name. A Service is NAME.NAMESPACE from another namespace."
	case f.kind == Requested && byProxy:
		// The kernel limits the rate of ICMP errors, so the pod may hear nothing of the refusal.
		c.Host = taken.host
		c.Message = fmt.Sprintf("kube-proxy refuses %s, as it does when a Service has no endpoints or no such port. That is %s.", f.what(), taken.Rule)
		c.Advice = "Check the port, and that the Service's selector matches a pod that is ready."
	case f.kind == Requested && f.Symptom == node.Refused:
		c.Host, c.Message = cmp.Or(f.to, f.from), fmt.Sprintf("%s arrives and is refused, so nothing listens on that port.", f.what())
		c.Advice = "Check the port, the Service's targetPort, and the address on which the application listens."
	case f.kind == PodsLarge:
		c.Code, c.Host, c.Key, c.others = finding.MTUBlackHole, "", "pods", nil
		c.Message = fmt.Sprintf("Small packets pass between pods, but a large transfer hangs: %s.", f.what())
		c.Advice = "The pods' MTU is more than the way between them carries, and no ICMP error tells them. Lower the plugin's MTU, and restart the pods."
		return d.between(c, f)
	case where == inNetwork:
		c.Code, c.Host, c.Key = finding.TunnelBroken, "", "pods"
		c.Message += " The packets leave one node and never reach the other."
		c.Advice = "Allow the pod subnets between the nodes, and turn off the network's check of source and destination addresses."
		if len(d.byHost[f.from].Tunnels) > 0 {
			c.Advice = "Compare the tunnel's port, VNI and keys on the two nodes, with ip -d link. Then look for a firewall on the way."
		}
		return d.between(c, f)
	case f.to == "":
		c.Message += " No rule of the node was seen to stop it, so it is lost beyond the nodes that were visited."
		c.Advice = "Look at the target, and at the routes and firewalls on the way to it."
	case where == nowhereKnown:
		c.Message += " The packets were not watched."
		c.Advice = "Run the doctor again on these two nodes alone, with --limit."
	default:
		c.Message += " The packets were last seen on " + where + ", where no rule was seen to stop them."
		if untraced := d.byHost[where].Untraced; len(untraced) > 0 {
			c.Message += " But " + aFew(untraced) + " cannot be traced, and can drop packets."
		}
		c.Advice = "Look on that node for rp_filter, a tc or XDP program, an IPsec policy, or a rule that translates pod addresses."
	}
	return c
}

// between gathers such failures in one cause. It names the host that they all share, or else both ends of each.
func (d *diagnosis) between(c Cause, f failure) Cause {
	known := d.add(c)
	known.pairs = lists.Union(known.pairs, pairOf(f.from, f.to))
	known.others = lists.Where(known.pairs[0][:], func(host string) bool {
		return !slices.ContainsFunc(known.pairs, func(p pair) bool { return !slices.Contains(p[:], host) })
	})
	if len(known.others) == 0 {
		known.others = slices.Concat(lists.Map(known.pairs, func(p pair) []string { return p[:] })...)
	}
	known.covers = func(other failure) bool {
		return slices.Contains(known.pairs, pairOf(other.from, other.to)) && other.kind != APIServer && (f.kind != PodsLarge || other.kind == PodsLarge)
	}
	return c
}

func (d *diagnosis) apiCause(f failure) Cause {
	c := Cause{Code: finding.APIUnreachable, Host: f.from, Key: string(f.kind), Message: fmt.Sprintf("%s fails: %s.", f.what(), f.outcome())}
	switch {
	case f.kind == APIServer && f.Symptom == node.Refused:
		c.Host, c.Key = cmp.Or(f.to, f.from), "refused"
		c.Message = fmt.Sprintf("Nothing listens at %s, which is an endpoint of the API's Service.", f.To)
		c.Advice = startServer
	case f.Unserved == NoEndpoints:
		c.Key, c.Message = string(NoEndpoints), "On "+f.from+", the API's Service has no endpoints, so no API server runs."
		c.Advice = "Look at the control plane. " + startServer
	case f.kind == APIServer && !d.failsFromTheNode(f):
		c.Key, c.Advice = "pods", "The node itself gets through. Look for the rule that masquerades pod traffic, and at the route back to the pods."
	case f.kind == APIServer:
		c.Key, c.Message = c.Key+f.To.String(), fmt.Sprintf("Neither %s nor its pods can connect to %s: %s.", f.from, f.Target, f.outcome())
		c.Advice = fmt.Sprintf("Allow %d/tcp from the nodes, in the security group or firewall on the way.", f.To.Port())
	case f.Symptom == node.NoRoute && f.Source == "":
		c.Code, c.Message = finding.ServiceRouteMissing, fmt.Sprintf("%s has no route to the Services' network, so it cannot connect to %s.", f.from, f.Target)
		c.Advice = "Give the node a default route, or a route to the Services' network through any interface."
	default:
		r := d.byHost[f.from]
		c.Message += " The node's rules for that Service do not lead to an API server that answers."
		c = c.restartProxy(r.Agent, r.NodeName)
	}
	if f.kind == APIServer {
		c.covers = func(other failure) bool {
			return other.kind == APIServer && other.To == f.To && (other.from == f.from || f.Symptom == node.Refused)
		}
	}
	return c
}

// failsFromTheNode reports whether the node's own connection to the target failed as well.
func (d *diagnosis) failsFromTheNode(f failure) bool {
	return slices.ContainsFunc(d.byHost[f.from].Trials, func(t Trial) bool {
		return !t.Passed && slices.ContainsFunc(t.Attempts, func(a Attempt) bool { return a.Source == "" && a.To == f.To })
	})
}

const dnsPods = "k8s-app=kube-dns"

func (d *diagnosis) dnsCause(r *Report, f failure, where string) Cause {
	c := Cause{Code: finding.DNSBroken, Host: f.from, Key: string(f.kind)}
	logs := "Read " + words.Command("kubectl", "-n", "kube-system", "logs", "-l", dnsPods) + "."
	switch {
	case f.kind == DNSServer && where == inNetwork:
		return d.lost(f, where)
	case f.kind == DNSServer:
		c.Host = cmp.Or(f.to, f.from)
		c.Message = fmt.Sprintf("DNS fails at the server: %s on %s does not resolve the cluster's names (%s).", f.Target, cmp.Or(f.to, "a node that was not visited"), f.outcome())
		c.Advice = logs
		c.covers = func(other failure) bool { return other.kind == DNSServer && other.To == f.To }
	case f.kind == DNSUpstream && f.Refusal != "":
		c.Severity, c.Key = node.Warning, "refusal"
		c.Message = fmt.Sprintf("Pods cannot resolve outside names, because the upstream resolver %s answers %s.", f.To.Addr(), f.Refusal)
		c.Advice = "None is needed in a network without outside names. Otherwise mend that resolver."
	case f.kind == DNSUpstream:
		c.Message = fmt.Sprintf("DNS fails at the upstream resolver: %s does not answer the DNS server on %s (%s). So pods cannot resolve outside names.", f.To.Addr(), f.from, f.outcome())
		c.Advice = fmt.Sprintf("Mend that resolver, or name another in %s and restart the DNS servers.", r.UpstreamFile)
	case f.kind == DNSOutside:
		c.Message = fmt.Sprintf("DNS fails behind the server: %s on %s resolves the cluster's names, but no outside name (%s).", f.Target, f.from, f.outcome())
		c.Advice = "Look at the forward line of its Corefile. If the node's resolver has changed since the server started, restart it. " + logs
		if f.Refusal != "" {
			// A cluster without outside names may have no upstream on purpose.
			c.Severity = node.Warning
		}
	case f.kind == DNSCache:
		c.Message = fmt.Sprintf("DNS fails at the node's cache: %s on %s does not resolve the cluster's names (%s).", f.To.Addr(), f.from, f.outcome())
		c = c.restart("k8s-app in (node-local-dns,nodelocaldns)", r.NodeName)
	case f.Unserved == NoEndpoints:
		c.Key, c.Message = string(f.Unserved), fmt.Sprintf("DNS fails at the Service: on %s, %s has no endpoints, so no DNS server is ready.", f.from, f.Target)
		c.Advice = "Start the DNS servers. If they are scaled to 0, scale them up. Their state is shown by " + words.Command("kubectl", "-n", "kube-system", "get", "deployments,pods", "-l", dnsPods)
	case f.Unserved == NoService:
		c.Key, c.Message = string(f.Unserved), fmt.Sprintf("DNS fails at its first hop: pods on %s are told to ask %s, but no Service and no cache has that address.", f.from, f.To.Addr())
		c.Advice = "Set kubelet's clusterDNS to the address of the DNS Service, or start the node's DNS cache. Then restart the pods."
	default:
		c.Message = fmt.Sprintf("DNS fails at the Service: %s fails (%s), although no DNS server was found to be at fault.", f.what(), f.outcome())
		c = c.restartProxy(r.Agent, r.NodeName)
	}
	return c
}
