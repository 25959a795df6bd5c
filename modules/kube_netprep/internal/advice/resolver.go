package advice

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

// otherResolverFile is the fix that leaves the host's own resolver as it is.
func (h host) otherResolverFile(content string) string {
	if told := h.facts.Kubelet.Resolver.Path; told != "" && told != h.facts.Kubelet.HostResolver.Path && told != h.facts.Kubelet.Upstream.Path {
		return "write " + told + " " + content + "."
	}
	return "write a file such as /etc/kubelet-resolv.conf " + content + ", and " + h.Installer.ResolverSetting + "."
}

func nameServers(h host) []verdict {
	s, file := subject{"resolver/servers", "the resolver"}, h.PodResolver(h.facts)
	unusable := func(path, message, fix string) []verdict {
		return []verdict{s.failed(finding.New(finding.ResolverUnusable, path, message, fix))}
	}
	ofCluster := func(server netip.Addr) bool {
		return node.Covers(slices.Concat(h.Options.ServiceSubnets, catalog.NodeLocalDNSAddresses), server)
	}
	onlyCluster := func(f node.ResolverFile) bool {
		return len(f.Servers) > 0 && len(lists.Where(f.Servers, ofCluster)) == len(f.Servers)
	}
	own := h.facts.Kubelet.HostResolver
	if h.facts.Kubelet.Resolved && slices.ContainsFunc(own.Servers, netip.Addr.IsLoopback) {
		own = h.facts.Kubelet.Upstream
	}
	handed, realServers := "kubelet hands "+file.Path+" to CoreDNS", h.otherResolverFile("with the network's own name servers")
	// CoreDNS picks one of its servers at random, so one that is bad is enough.
	local := lists.Where(file.Servers, func(server netip.Addr) bool { return server.IsLoopback() || server.IsUnspecified() })
	switch {
	case onlyCluster(own):
		return unusable(own.Path, fmt.Sprintf("%s has only %s, which the cluster itself serves. While the cluster is down, as after a reboot, the host cannot "+
			"resolve the names of its registry or its API server.", own.Path, words.AFew(own.Servers)), "add a name server outside the cluster to the host's network configuration.")
	case file.Path == "":
		return []verdict{s.untested(fmt.Sprintf("the host has no name server that a pod could use, so %s gives CoreDNS %s", h.Installer.Name, h.Installer.LastResortDNS))}
	case len(file.Servers) == 0:
		return unusable(file.Path, handed+", and that file has no name server. CoreDNS then does not start.", realServers)
	case len(local) > 0:
		return unusable(file.Path, fmt.Sprintf("%s, and that file has the name server %s. In a pod that address is the pod's own, so CoreDNS forwards to itself, "+
			"detects the loop and exits.", handed, local[0]), realServers)
	case onlyCluster(file):
		return unusable(file.Path, fmt.Sprintf("%s, and that file has only %s, which the cluster itself serves. No outside name resolves in a pod.",
			handed, words.AFew(file.Servers)), realServers)
	}
	return []verdict{s.passed(fmt.Sprintf("%s, which has %s", handed, words.AFew(file.Servers)))}
}

func searchDomains(h host) []verdict {
	s, domains := subject{"resolver/search-domains", "the search domains"}, h.SearchDomains(h.facts)
	if len(domains) == 0 {
		return []verdict{s.passed("pods inherit no search domain from the host")}
	}
	answers := lists.Where(h.facts.Record.SearchAnswers, func(a node.SearchAnswer) bool { return slices.Contains(domains, a.Domain) })
	if wild, found := lists.Find(answers, func(a node.SearchAnswer) bool { return a.Address.IsValid() }); found {
		return []verdict{s.failed(finding.New(finding.ResolverUnusable, wild.Domain,
			fmt.Sprintf("the search domain %s in %s has the address %s for any name. Pods inherit it and try it first, so outside names such as github.com get that address.",
				wild.Domain, h.PodResolver(h.facts).Path, wild.Address),
			"remove the wildcard record or the search domain. Or "+h.otherResolverFile("without that domain")))}
	}
	if silent, found := lists.Find(answers, func(a node.SearchAnswer) bool { return !a.Answered }); found {
		return []verdict{s.untested("the resolver did not answer a query under " + silent.Domain + "; verify: always asks again")}
	}
	if len(answers) < len(domains) {
		return []verdict{s.untested("it takes a query to the host's resolver, which check mode and verify: never do not send")}
	}
	return []verdict{s.passed("the resolver had no address for a made-up name under " + words.And(domains))}
}
