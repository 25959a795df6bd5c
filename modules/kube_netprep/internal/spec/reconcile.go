package spec

import (
	"fmt"
	"net/netip"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// reconcile settles what depends on several values, and returns the contradictions among them.
// It reports none that only follows from an earlier problem.
func reconcile(opts *node.Options, earlier []node.Problem) []node.Problem {
	var problems []node.Problem
	opts.Sysctls, problems = mergeSettings(opts.Sysctls)

	if !opts.IPv4 && !opts.IPv6 {
		opts.IPv4 = true
		if !slices.ContainsFunc(earlier, func(p node.Problem) bool { return p.Option == "ipv6_stack" }) {
			problems = append(problems, node.Problem{
				Option: "ipv4_stack", Message: "ipv4_stack and ipv6_stack are both false; at least one must be true",
			})
		}
	}

	// kubespray defines the subnets of both stacks, whichever are on.
	unused := func(subnet netip.Prefix) bool {
		return subnet.Addr().Is4() && !opts.IPv4 || subnet.Addr().Is6() && !opts.IPv6
	}
	opts.PodSubnets = slices.DeleteFunc(opts.PodSubnets, unused)
	opts.ServiceSubnets = slices.DeleteFunc(opts.ServiceSubnets, unused)
	opts.NodeAddresses = slices.DeleteFunc(opts.NodeAddresses, func(a netip.Addr) bool { return unused(node.OnlyAddress(a)) })
	if len(opts.NodeAddresses) > 2 || len(opts.NodeAddresses) == 2 && opts.NodeAddresses[0].Is4() == opts.NodeAddresses[1].Is4() {
		problems = append(problems, node.Problem{Option: "node_address", Message: "node_address has two addresses of one IP stack; a node has one for each"})
	}

	for _, pods := range opts.PodSubnets {
		if i := slices.IndexFunc(opts.ServiceSubnets, pods.Overlaps); i >= 0 {
			problems = append(problems, node.Problem{Option: "kube_pods_subnet", Message: fmt.Sprintf(
				"kube_pods_subnet %s overlaps kube_service_addresses %s; pods and Services need separate networks",
				pods, opts.ServiceSubnets[i])})
		}
	}
	return problems
}
