// Package firewall reads what firewalld and ufw let through.
package firewall

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/node"
)

var (
	transports = []string{"tcp", "udp"}
	allPorts   = node.Ports{{First: 1, Last: 65535}}
)

// openings collects what a firewall lets through. A port that is open to some sources counts as open:
// which addresses the other nodes have is not known here.
type openings struct{ node.Firewall }

func newOpenings() *openings { return &openings{node.Firewall{Ports: map[string]node.Ports{}}} }

func (o *openings) addPorts(transport string, ports node.Ports) {
	if slices.Contains(transports, transport) && len(ports) > 0 {
		o.Ports[transport] = append(o.Ports[transport], ports...)
	}
}

// addProtocol opens a whole IP protocol, given by its number or by a name from /etc/protocols.
func (o *openings) addProtocol(host hostfs.Root, name string) {
	const tcp, udp = 6, 17
	switch number := protocolNumber(host, name); number {
	case 0:
	case tcp:
		o.addPorts("tcp", allPorts)
	case udp:
		o.addPorts("udp", allPorts)
	default:
		o.Protocols = append(o.Protocols, number)
	}
}

// firewall puts the collected lists in order.
func (o *openings) firewall() *node.Firewall {
	for transport, ports := range o.Ports {
		o.Ports[transport] = ports.Union(nil)
	}
	o.Protocols = slices.Compact(slices.Sorted(slices.Values(o.Protocols)))
	o.Trusted = slices.Compact(slices.SortedFunc(slices.Values(o.Trusted), netip.Prefix.Compare))
	return &o.Firewall
}

// protocolNumber returns 0 for an unknown name.
func protocolNumber(r hostfs.Root, name string) int {
	if number, err := strconv.Atoi(name); err == nil {
		return number
	}
	number, _ := strconv.Atoi(lookUp(r, "/etc/protocols", name))
	return number
}

// lookUp returns the second column of the line of /etc/protocols or /etc/services that has the name.
func lookUp(r hostfs.Root, database, name string) string {
	for line := range strings.Lines(r.Text(database)) {
		entry, _, _ := strings.Cut(line, "#")
		if fields := strings.Fields(entry); len(fields) > 1 && slices.Contains(fields, name) {
			return fields[1]
		}
	}
	return ""
}

// parseSource reads a network or a single address. The result is invalid for anything else.
func parseSource(text string) netip.Prefix {
	if address, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(address, address.BitLen())
	}
	prefix, _ := netip.ParsePrefix(text)
	return prefix.Masked()
}
