package node

import (
	"cmp"
	"net/netip"
)

// OpeningKind says what an opening lets through.
type OpeningKind int

// The kinds, in the order in which they are listed.
const (
	// SetMember puts Source into the set of addresses that From names. Only firewalld has sets.
	SetMember OpeningKind = iota
	// PodZone binds the pods' Link, or else the pod subnet in Source, to a zone of firewalld that accepts it.
	PodZone
	// ShutZone keeps the other openings from reaching into Zone, with which the site bans addresses and interfaces.
	ShutZone
	// ToHost admits traffic to the host itself.
	ToHost
	// ThroughHost forwards traffic to anywhere.
	ThroughHost
	// ToPods forwards traffic to the subnet in Pods.
	ToPods
	// TranslatedToPods forwards what a NodePort, a hostPort or a load balancer has redirected to Pods. Only ufw needs it.
	TranslatedToPods
	// NothingElseToPods drops the rest, which the plugin's own rule would accept after ufw's.
	NothingElseToPods
	// FromHost lets the host send to Source. Only a printed fix has it.
	FromHost
)

// Opening is one rule that admits a flow, or a part of one. It is comparable.
type Opening struct {
	Kind OpeningKind
	IPv6 bool
	// Protocol is AnyProtocol for all traffic, and Ports is zero for a protocol without ports.
	Protocol Protocol
	Ports    PortRange
	From     Source
	// BySet says that the sources are the members of From's set. Otherwise they are Source.
	BySet bool
	// Source and Pods are invalid in a printed fix for which nobody gave the addresses.
	Source, Pods netip.Prefix
	// Link is the interface by which the traffic must arrive, with + at the end for any ending. It is empty for any.
	Link string
	Zone string
	// First puts it ahead of the site's own rules.
	First bool
}

// IsRule is false for the kinds that only list an address, and so have no place in an order.
func (o Opening) IsRule() bool { return o.Kind >= ToHost }

// Stack is "4" or "6".
func (o Opening) Stack() string {
	if o.IPv6 {
		return "6"
	}
	return "4"
}

// FromAnywhere reports whether the opening has no condition on the source.
func (o Opening) FromAnywhere() bool { return !o.BySet && o.Source.Bits() == 0 }

// SourceText is the source as firewalls write it, or a name in angle brackets where it is not known.
func (o Opening) SourceText() string {
	if o.From == FromPods {
		return o.textOr(o.Source, "POD_SUBNET")
	}
	return o.textOr(o.Source, "NODE_NETWORK")
}

// PodsText is SourceText for the destination.
func (o Opening) PodsText() string { return o.textOr(o.Pods, "POD_SUBNET") }

func (o Opening) textOr(prefix netip.Prefix, name string) string {
	switch {
	case prefix.IsValid():
		return NetworkText(prefix)
	case o.IPv6:
		return "<" + name + "6>"
	}
	return "<" + name + ">"
}

// String is the opening in words, such as "allow 10250/tcp from 192.0.2.11".
func (o Opening) String() string {
	from := o.SourceText()
	switch {
	case o.Kind == SetMember:
		return "count " + from + " among the " + string(o.From)
	case o.Kind == PodZone:
		return "trust " + cmp.Or(o.Link, from) + " as the pods' zone"
	case o.Kind == ShutZone:
		return "keep zone " + o.Zone + " shut"
	case o.BySet:
		from = "the " + string(o.From) + " (IPv" + o.Stack() + ")"
	case o.FromAnywhere():
		from = "anywhere (IPv" + o.Stack() + ")"
	}
	if o.Link != "" {
		from += " on " + o.Link
	}
	switch flow := (Flow{Protocol: o.Protocol}); o.Kind {
	case TranslatedToPods:
		return "forward redirected connections to " + o.PodsText()
	case NothingElseToPods:
		return "forward nothing else to " + o.PodsText()
	case ThroughHost:
		return "forward from " + from
	case ToPods:
		return "forward from " + from + " to " + o.PodsText()
	default:
		if o.Ports != (PortRange{}) {
			flow.Ports = Ports{o.Ports}
		}
		return "allow " + flow.String() + " from " + from
	}
}

// Compare gives openings one order, whatever order they were found in.
func (o Opening) Compare(other Opening) int {
	return cmp.Or(
		cmp.Compare(o.Kind, other.Kind), cmp.Compare(o.Stack(), other.Stack()), cmp.Compare(o.Ports.First, other.Ports.First),
		cmp.Compare(o.Ports.Last, other.Ports.Last), cmp.Compare(o.Protocol, other.Protocol), cmp.Compare(o.From, other.From),
		o.Source.Compare(other.Source), o.Pods.Compare(other.Pods), cmp.Compare(o.Link, other.Link), cmp.Compare(o.Zone, other.Zone))
}

// FirewallChange is all that one run changes in one firewall. It succeeds or fails as a whole.
type FirewallChange struct {
	Add, Remove []Opening
	// Live says that the running firewall changes too, and Reload that firewalld must read all of its files again for that.
	Live, Reload bool
}
