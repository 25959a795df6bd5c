package live

import (
	"fmt"
	"net/netip"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// compareServices finds the nodes whose rules have not followed the cluster.
//
// Local traffic policies and topology hints give each node other endpoints. So fewer endpoints prove nothing, and only
// these do: a Service that most nodes have or lack, an endpoint whose pod is gone, and no endpoint where others have some.
// What changed between a node's two looks is being followed, and is left out.
func (d *diagnosis) compareServices() {
	nodes := lists.Where(d.nodes, func(r *Report) bool { return r.Mode != "" && r.ServiceCount > 0 })
	held := map[Port]map[string]Service{}
	var ports []Port
	for _, r := range nodes {
		for _, service := range r.Services {
			if held[service.Port] == nil {
				held[service.Port], ports = map[string]Service{}, append(ports, service.Port)
			}
			held[service.Port][r.Host] = service
		}
	}
	slices.SortFunc(ports, Port.Compare)
	signs := map[string][]string{}
	byMode := lists.GroupBy(nodes, func(r *Report) node.Mode { return r.Mode })
	for _, port := range ports {
		d.findGoneEndpoints(nodes, held[port], signs)
		// Each mode has rules for other kinds of address.
		for _, alike := range byMode {
			findOddOnes(lists.Where(alike, func(r *Report) bool { return !held[port][r.Host].Changed }), held[port], signs)
		}
	}
	for _, r := range nodes {
		if len(signs[r.Host]) == 0 {
			continue
		}
		evidence := signs[r.Host][0] + "."
		if more := len(signs[r.Host]) - 1; more > 0 {
			evidence += fmt.Sprintf(" It has %s.", count(more, "more such difference"))
		}
		if down, isDown := lists.Find(d.causes, func(c *Cause) bool {
			return c.Host == r.Host && (c.Code == finding.ComponentDown && c.Key == catalog.KubeProxy || c.Code == finding.NFTIncompatible || c.Key == lagging)
		}); isDown {
			down.Message += " It " + evidence
			d.mark(r.Host, Mark{Check: rulesCheck, Outcome: node.Failed})
			continue
		}
		d.add(Cause{
			Code: finding.ServiceRulesStale, Host: r.Host, Check: rulesCheck, Explains: viaServices,
			Message: "kube-proxy runs on " + r.Host + ", but its rules do not follow the cluster. It " + evidence,
		}.restartProxy(r.Agent, r.NodeName))
	}
}

// isGone reports whether the node that hands out an address has no pod with it.
func (d *diagnosis) isGone(address netip.Addr) bool {
	owner := d.byHost[d.owner(address)]
	return d.owners[address] == "" && owner != nil && owner.Complete
}

func (d *diagnosis) findGoneEndpoints(nodes []*Report, held map[string]Service, signs map[string][]string) {
	keepers := map[netip.AddrPort][]*Report{}
	var gone []netip.AddrPort
	for _, r := range nodes {
		for _, endpoint := range held[r.Host].Endpoints {
			if !held[r.Host].Changed && d.isGone(endpoint.Addr()) {
				gone, keepers[endpoint] = lists.Union(gone, endpoint), append(keepers[endpoint], r)
			}
		}
	}
	for _, endpoint := range gone {
		service, owner := held[keepers[endpoint][0].Host], d.owner(endpoint.Addr())
		if len(keepers[endpoint]) == len(nodes) && !slices.ContainsFunc(nodes, func(r *Report) bool { return !r.follows() }) {
			d.add(Cause{
				Code: finding.ServiceRulesStale, Host: owner, Key: "endpoint", Severity: node.Warning, Doubtful: true, Check: rulesCheck,
				Message: fmt.Sprintf("Each node that was visited sends traffic for %s to %s, which no pod on %s has.", service, endpoint, owner),
				Advice: "If " + words.Command("kubectl", "get", "endpointslices", "-A") + " lists it, look at kubelet on that node and at the controller manager. " +
					"If not, kube-proxy has lost the API server.",
				covers: func(f failure) bool { return d.isGone(f.To.Addr()) },
			})
			continue
		}
		for _, r := range keepers[endpoint] {
			signs[r.Host] = append(signs[r.Host], fmt.Sprintf("sends traffic for %s to %s, a pod that is gone", service, endpoint))
		}
	}
}

// findOddOnes sets nodes of one mode against each other.
func findOddOnes(nodes []*Report, held map[string]Service, signs map[string][]string) {
	split := func(among []*Report, test func(*Report) bool) (yes, no []*Report) {
		return lists.Where(among, test), lists.Where(among, func(r *Report) bool { return !test(r) })
	}
	// blame picks the side that is behind: the one without a running kube-proxy, or else the smaller.
	blame := func(one, other []*Report, oneSign, otherSign string) {
		weight := func(side []*Report) int { return len(lists.Where(side, (*Report).follows)) }
		if len(one) == 0 || len(other) == 0 {
			return
		}
		if weight(one) > weight(other) {
			one, oneSign = other, otherSign
		}
		for _, r := range one {
			signs[r.Host] = append(signs[r.Host], oneSign)
		}
	}
	with, without := split(nodes, func(r *Report) bool { _, has := held[r.Host]; return has })
	if len(with) == 0 {
		return
	}
	service := held[with[0].Host]
	blame(without, with, fmt.Sprintf("lacks %s, which other nodes have", service), fmt.Sprintf("still has %s, which other nodes no longer have", service))

	// IPVS does not show that a Service is local.
	comparable, _ := split(with, func(r *Report) bool { return !held[r.Host].Local && !held[r.Host].Unknown && r.Mode != node.IPVS })
	empty, served := split(comparable, func(r *Report) bool { return len(held[r.Host].Endpoints) == 0 })
	blame(empty, served, fmt.Sprintf("has no endpoint for %s, although other nodes do", service), fmt.Sprintf("still has endpoints for %s, although other nodes have none", service))
}

// follows reports whether the node's kube-proxy can be expected to follow the cluster.
func (r *Report) follows() bool { return r.RunsProxy && !r.ProxyLags }
