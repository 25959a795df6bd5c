package hostpath

import (
	"errors"
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/podpath"
	"kube_netprep/modules/kube_netprep/internal/probe/dial"
)

// connections starts the listeners, and returns what is to be tried.
func (n *podNetwork) connections(nodePorts []uint16) (legs []node.Leg, tests []dial.Test, err error) {
	for _, s := range n.stacks {
		pod := func(i int, port uint16) dial.End {
			return dial.End{Space: n.pods[i].Namespace, At: netip.AddrPortFrom(s.pods[i], port), Link: n.pods[i].hostLink.Attrs().Index}
		}
		add := func(leg node.Leg, protocol uint8, from, to dial.End) {
			test := dial.Test{Protocol: protocol, From: from, To: to, Talk: dial.Echo, Gateways: []netip.Addr{linkLocalGateway, s.gateway, s.pods[0], s.pods[1]}}
			// Without a listener, the host's own refusal would look like a firewall's. Another program's serves as well.
			switch listener, refused := to.ServeEcho(protocol); {
			case refused == nil:
				n.listeners = append(n.listeners, listener)
			case !errors.Is(refused, unix.EADDRINUSE):
				err = fmt.Errorf("could not listen on %s: %w", to.At, refused)
			case to.Space == nil:
				test.Talk = nil
			}
			legs, tests = append(legs, leg), append(tests, test)
		}
		add(node.PodToPod, dial.TCP, pod(0, 0), pod(1, podpath.TCPPort))
		add(node.PodToPod, dial.UDP, pod(0, 0), pod(1, podpath.UDPPort))
		if !s.node.IsValid() {
			continue
		}
		for _, port := range nodePorts {
			add(node.PodToNode, dial.TCP, pod(0, 0), dial.End{At: netip.AddrPortFrom(s.node, port)})
		}
		add(node.NodeToPod, dial.TCP, dial.End{At: netip.AddrPortFrom(s.source, 0)}, pod(1, podpath.TCPPort))
	}
	return legs, tests, err
}
