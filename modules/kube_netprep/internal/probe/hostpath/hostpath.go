// Package hostpath is the host path test. It attaches two throwaway pods to the host as the network plugin would, and
// connects through the host's own firewall and routes.
//
// All that it adds to the host hangs on a veth pair whose other end is in a throwaway namespace, or on a socket. So the
// kernel removes it when the process ends, however it ends. The test needs the module veth, and bridge for bridged pods.
package hostpath

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/probe/trace"
)

// A connection that works takes under a millisecond, so each round is only for those that failed in the one before.
const (
	// firstPatience is short, and that round runs without a trace.
	firstPatience = 100 * time.Millisecond
	// tracedPatience covers the second in which TCP and neighbour discovery try again.
	tracedPatience = 1500 * time.Millisecond
	// lastPatience is for a loss that nothing explains, which may be a machine that is starved of time.
	lastPatience = 5 * time.Second
)

// errDisturbed keeps a loss that is the test's own from being blamed on the host's routes.
var errDisturbed = errors.New("another program removed the routes to the test pods, as a network manager does that takes over new interfaces")

// Run tests the network namespace of the process. An error says that the test could not be set up.
func Run(test node.HostPathTest) (found node.HostPath, err error) {
	const attempts = 3
	for range attempts {
		if found, err = attempt(test); !errors.Is(err, errDisturbed) {
			break
		}
	}
	return found, err
}

func attempt(test node.HostPathTest) (node.HostPath, error) {
	pods, err := attach(test, anyIndex)
	defer pods.remove()
	if err != nil {
		return node.HostPath{}, err
	}
	connections, err := pods.connections(test.NodePorts)
	if err != nil {
		return node.HostPath{}, err
	}
	found := node.HostPath{Tested: true, PodLinkTaken: pods.renamed}
	failed := pods.failures(connections)
	if len(failed) > 0 && pods.lostARoute() {
		return node.HostPath{}, errDisturbed
	}
	for _, c := range failed {
		if loss, stays := allowForPlugin(test, c); stays {
			found.Losses = append(found.Losses, loss)
		}
	}
	return found, nil
}

// failures makes the connections, and returns those that fail with their losses explained.
func (n *podNetwork) failures(connections []*connection) []*connection {
	var routed []*connection
	for _, c := range connections {
		if c.loss.Detour = c.detour(); c.loss.Detour == nil {
			routed = append(routed, c)
		}
	}
	if failed := connectAll(routed, firstPatience, nil); len(failed) > 0 {
		n.explain(failed)
	}
	return failedOf(connections)
}

func (n *podNetwork) explain(failed []*connection) {
	matches := []trace.Match{{Protocol: unix.IPPROTO_ICMPV6}}
	for _, c := range failed {
		matches = append(matches, c.packets()...)
	}
	tracer := trace.Start(matches...)
	defer tracer.Close()

	// A queue may well hand its packet back.
	hopeless := func(c *connection) bool { rule := c.taker(tracer); return rule != nil && rule.Verdict != "queue" }
	for _, patience := range []time.Duration{tracedPatience, lastPatience} {
		failed = slices.DeleteFunc(connectAll(failed, patience, hopeless), func(c *connection) bool {
			if c.loss.Rule = c.taker(tracer); c.loss.Rule == nil && c.loss.From.Is6() {
				c.loss.Rule = n.discoveryTaker(tracer)
				c.loss.Discovery = c.loss.Rule != nil
			}
			if c.loss.Rule == nil {
				c.loss.Suspects = tracer.Suspects(c.loss.From.Is6(), c.hooks()...)
			}
			return c.loss.Rule != nil || len(c.loss.Suspects) > 0
		})
	}
}

// discoveryTaker returns the rule that keeps the host and its pods from learning each other's MAC address.
func (n *podNetwork) discoveryTaker(tracer *trace.Tracer) *node.FilterRule {
	const solicitation, advertisement = 135, 136
	ours := []netip.Addr{linkLocalGateway}
	for _, s := range n.stacks {
		ours = append(ours, s.gateway, s.pods[0], s.pods[1])
	}
	for _, drop := range tracer.Drops() {
		if p := drop.Packet; (p.ICMPType == solicitation || p.ICMPType == advertisement) && slices.Contains(ours, p.Source) {
			return &drop.Rule
		}
	}
	return nil
}
