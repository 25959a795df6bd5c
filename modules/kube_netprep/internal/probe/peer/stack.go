package peer

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/probe/dial"
	"kube_netprep/modules/kube_netprep/internal/probe/peer/tunnel"
)

const (
	// wholeRange is the widest range of ports that is probed port by port. Of a wider one, both ends are.
	wholeRange = 8
	// innerPort is the responder's port inside a tunnel.
	innerPort = 8080
	// nothingToDo is the fix of a gap that is there to protect a running cluster.
	nothingToDo = "None is needed. A node that is not in use yet is tested in full."
)

// stack is the responder at one node address.
type stack struct {
	*responder
	*Stack
	lanes map[laneKey]*lane
	// ends is by kind of tunnel.
	ends        map[string]*tunnelEnd
	closers     []io.Closer
	gaps        []Gap
	kubeletDown bool
}

type laneKey struct {
	address  netip.Addr
	protocol uint8
}

// tunnelEnd is a test interface with the lane inside it.
type tunnelEnd struct {
	*tunnel.End
	lane *lane
}

func (s *stack) open() error {
	s.lanes, s.ends = map[laneKey]*lane{}, map[string]*tunnelEnd{}
	for _, t := range s.Tunnels {
		s.openTunnel(t)
	}
	for _, flow := range s.Flows {
		s.offer(flow)
	}
	// Every host can probe UDP ports. The other protocols are tunnels, which only hosts that have them probe.
	keys := []laneKey{s.pingKey(), {s.Address, unix.IPPROTO_UDP}, {s.TunnelAddress, unix.IPPROTO_UDP}}
	for _, service := range s.Services {
		keys = append(keys, s.keyOf(service))
	}
	for _, key := range keys {
		if key.protocol != unix.IPPROTO_TCP && s.lanes[key] == nil {
			l, err := s.openRawLane(key.address, key.protocol)
			if err != nil {
				return fmt.Errorf("cannot open a raw socket at %s: %w", key.address, err)
			}
			s.lanes[key] = l
		}
	}
	return nil
}

// keyOf puts a tunnel's flow at the tunnel's address, and every other at the node address.
func (s *stack) keyOf(service Service) laneKey {
	if service.Tunnel != "" {
		return laneKey{s.TunnelAddress, service.Protocol}
	}
	return laneKey{s.Address, service.Protocol}
}

// pingKey is at the tunnel's address, since a ping may have to measure the MTU for pod traffic.
func (s *stack) pingKey() laneKey { return laneKey{s.TunnelAddress, s.icmp()} }

func (s *stack) close() {
	for _, closer := range s.closers {
		_ = closer.Close()
	}
	for _, end := range s.ends {
		end.Close()
	}
}

// network is such as "tcp4".
func (s *stack) network(name string) string { return name + s.either("4", "6") }

func (s *stack) either(ipv4, ipv6 string) string {
	if s.Address.Is4() {
		return ipv4
	}
	return ipv6
}

func (s *stack) icmp() uint8 {
	if s.Address.Is4() {
		return unix.IPPROTO_ICMP
	}
	return unix.IPPROTO_ICMPV6
}

func (s *stack) cannotTest(check, what, why, fix string) {
	s.gaps = append(s.gaps, s.gap(check, what, why, fix))
}

func (s *stack) gap(check, what, why, fix string) Gap {
	return Gap{Check: check, What: what, Why: why, Fix: fix, Stack: s.either("IPv4", "IPv6")}
}

// offer makes a flow's ports answer. Only TCP needs a listener: the lanes hear every port of the other protocols.
func (s *stack) offer(flow node.Flow) {
	protocol, isProbed := protocolNumber(flow.Protocol)
	if !isProbed || (flow.Protocol == node.IPInIP && s.Address.Is6()) {
		return
	}
	if flow.From == node.FromPods {
		s.cannotTest(flowCheck(flow), flow.String()+" from pods", "this test sends nothing from a pod", "None is needed.")
		return
	}
	isNodePorts := len(flow.Ports) > 0 && s.NodePorts.Covers(flow.Ports) && flow.Ports.Covers(s.NodePorts)
	if isNodePorts && s.InUse {
		s.cannotTest(flowCheck(flow), flow.String(), "the node is in use, and a NodePort may belong to a Service", nothingToDo)
		return
	}
	for _, port := range samplePorts(flow.Ports) {
		service := Service{Flow: flow.String(), Check: flowCheck(flow), NeededBy: flow.NeededBy, Protocol: protocol, Port: port, Forwarded: isNodePorts && s.NodePortsForwarded}
		for _, t := range s.Tunnels {
			if t.Protocol == flow.Protocol && (port == 0 || flow.Ports.Has(t.Port)) {
				service.Tunnel = t.Kind
			}
		}
		service.From, service.Senders = s.needOf(flow)
		known := slices.IndexFunc(s.Services, func(known Service) bool { return known.Protocol == protocol && known.Port == port })
		switch {
		case known >= 0 && service.From == ofNodes:
			s.Services[known].From, s.Services[known].Senders = ofNodes, nil
		case known < 0 && s.listen(&service):
			s.Services = append(s.Services, service)
		}
	}
}

func (s *stack) needOf(flow node.Flow) (Need, []netip.Prefix) {
	switch flow.From {
	case node.FromNodes:
		return ofNodes, nil
	case node.FromClients:
		return ofClients, nil
	}
	return ofServers, s.EtcdClients
}

func protocolNumber(protocol node.Protocol) (uint8, bool) {
	switch protocol {
	case node.TCP:
		return unix.IPPROTO_TCP, true
	case node.UDP:
		return unix.IPPROTO_UDP, true
	}
	number, err := strconv.ParseUint(string(protocol), 10, 8)
	return uint8(number), err == nil
}

// samplePorts gives the one port 0 for a protocol without ports.
func samplePorts(ports node.Ports) (sample []uint16) {
	if len(ports) == 0 {
		return []uint16{0}
	}
	for _, r := range ports {
		step := 1
		if r.Last-r.First >= wholeRange {
			step = r.Last - r.First
		}
		for port := r.First; port <= r.Last; port += step {
			sample = append(sample, uint16(port))
		}
	}
	return sample
}

// listen reports whether the service will answer.
func (s *stack) listen(service *Service) bool {
	at := netip.AddrPortFrom(s.Address, service.Port)
	if service.Protocol != unix.IPPROTO_TCP {
		// A closed UDP port sends an ICMP error, upon which some firewalls forget the flow and lose the answer.
		if service.Protocol == unix.IPPROTO_UDP && service.Tunnel == "" && !s.InUse {
			if sink, err := (dial.End{At: at}).ListenUDP(); err == nil {
				s.closers = append(s.closers, sink)
			}
		}
		return true
	}
	why, fix := "the node is in use, and nothing listens on that port at its node address", "If the program that serves it should run there, start it."
	if !s.InUse {
		err := s.listenTCP(dial.End{At: at})
		if err == nil {
			return true
		}
		why, fix = "the port cannot be opened: "+reason(err), "Free the port, and test again."
	}
	service.Foreign = dial.Test{Protocol: dial.TCP, To: dial.End{At: at}}.TryFor(s.timeout) == nil
	switch {
	case service.Foreign:
	case s.InUse && service.Port == catalog.KubeletPort:
		s.kubeletDown = true
	default:
		s.cannotTest(service.Check, fmt.Sprintf("%d/tcp", service.Port), why, fix)
	}
	return service.Foreign
}

func (s *stack) openTunnel(t node.Tunnel) {
	check, what := tunnelCheck(t.Kind), "the inside of the "+t.Kind+" tunnel"
	switch {
	case !tunnel.Supports(t.Kind) || !serves(t, s.Address):
		return
	case !slices.Contains(s.Loaded, t.Kind):
		s.cannotTest(check, what, "the module "+t.Kind+" is not loaded, and the test loads none", "Prepare the host, and test again.")
		return
	// VXLAN can share its port with a running plugin. Anything else would take the plugin's port or its packets.
	case s.InUse && (t.Kind != "vxlan" || !s.holdsUDP(t.Port)):
		s.cannotTest(check, what, "the node is in use, and a test interface could disturb the plugin's own", nothingToDo)
		return
	}
	const lowestVNI = 0xe00000
	end, err := tunnel.Open(tunnel.Config{Tunnel: t, Local: s.TunnelAddress, Number: s.number, MTU: s.NIC.MTU, VNI: lowestVNI + s.secret.Number("vni", 1<<20)})
	if err != nil {
		why, fix := "no test interface can be made: "+reason(err), "Mend that, and test again."
		if errors.Is(err, unix.EADDRINUSE) {
			why = fmt.Sprintf("something else holds %d/udp and does not share it", t.Port)
		}
		if s.InUse {
			fix = nothingToDo
		}
		s.cannotTest(check, what, why, fix)
		return
	}
	inside := &tunnelEnd{End: end}
	err = end.Do(func() (err error) {
		at := netip.AddrPortFrom(end.Address(s.number), innerPort)
		inside.lane, err = s.openUDPLane(at)
		return errors.Join(err, s.listenTCP(dial.End{At: at}))
	})
	if err != nil {
		end.Close()
		s.cannotTest(check, what, "the test interface does not work: "+reason(err), "Mend that, and test again.")
		return
	}
	s.ends[t.Kind], s.Ends = inside, append(s.Ends, t.Kind)
}

// holdsUDP reports whether a socket of this IP stack is bound to the port at every address, as a tunnel's is.
func (s *stack) holdsUDP(port uint16) bool {
	sockets, _ := os.ReadFile("/proc/net/udp" + s.either("", "6"))
	return strings.Contains(string(sockets), fmt.Sprintf(" %s:%04X ", strings.Repeat("0", s.Address.BitLen()/4), port))
}

// reason is an error without the addresses and ports that differ from peer to peer.
func reason(err error) string {
	if errno, known := errors.AsType[unix.Errno](err); known {
		return errno.Error()
	}
	return err.Error()
}
