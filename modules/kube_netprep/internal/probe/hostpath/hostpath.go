// Package hostpath is the host path test. It attaches two throwaway pods to the host as the network plugin would, and
// connects through the host's own firewall and routes.
//
// All that it adds to the host hangs on a veth pair whose other end is in a throwaway namespace, or on a socket. So the
// kernel removes it when the process ends, however it ends. The test needs the module veth, and bridge for bridged pods.
package hostpath

import (
	"errors"
	"strconv"
	"time"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/podpath"
	"kube_netprep/modules/kube_netprep/internal/probe/dial"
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
func Run(test podpath.Test) (found node.HostPath, err error) {
	const attempts = 3
	for range attempts {
		if found, err = attempt(test); !errors.Is(err, errDisturbed) {
			break
		}
	}
	return found, err
}

func attempt(test podpath.Test) (node.HostPath, error) {
	pods, err := attach(test)
	defer pods.remove()
	if err != nil {
		return node.HostPath{}, err
	}
	legs, tests, err := pods.connections(test.NodePorts)
	if err != nil {
		return node.HostPath{}, err
	}
	found := node.HostPath{Tested: true, PodLinkTaken: pods.renamed}
	for i, lost := range dial.Run(tests, firstPatience, tracedPatience, lastPatience) {
		if to := tests[i].To.At; lost != nil {
			found.Losses = append(found.Losses, node.Loss{
				Leg: legs[i], IPv6: to.Addr().Is6(), Protocol: node.ProtocolNumbered(strconv.Itoa(int(tests[i].Protocol))), Port: to.Port(),
				Rule: lost.Rule, Discovery: lost.Discovery, Detour: lost.Detour, Suspects: lost.Suspects,
			})
		}
	}
	if len(found.Losses) > 0 && pods.lostARoute() {
		return node.HostPath{}, errDisturbed
	}
	return found, nil
}
