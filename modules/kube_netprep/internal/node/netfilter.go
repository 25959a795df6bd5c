package node

import (
	"fmt"
	"net/netip"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
)

// Netfilter is what the packet filter and IPVS of this network namespace hold, whoever owns it.
type Netfilter struct {
	// Unreadable says why some of it could not be listed, such as a lack of privilege; it is empty when the lists are whole.
	Unreadable string
	// Objects are the nft tables, the chains of iptables' tables under either back end, the ipsets and the IPVS services.
	Objects []Object
	// Held says why an object that is to be removed would stay.
	Held map[Object]string
	// LegacyRules and NFTRules say which iptables back ends hold at least one rule.
	LegacyRules, NFTRules bool
	// BaseChains are the chains of nf_tables that IP packets enter by a hook. Those of dormant tables see none.
	BaseChains []rules.ChainName
	// NewerSets are the nft sets that crash an older nft. They are listed only for nftables mode.
	NewerSets []Object
}

// Object is something in the kernel's network stack that can be removed. It is comparable.
type Object struct {
	// Kind is KindTable, KindChain, KindIPSet, KindService or KindLink.
	Kind Kind
	// Family is nft's word, such as "ip", "ip6" or "inet", for a table or a chain.
	Family string
	// Table holds the chain.
	Table string
	// Name is empty for a service.
	Name string
	// Legacy marks a chain of the legacy iptables back end.
	Legacy bool
	// Service is set for KindService.
	Service Service
}

// Service identifies an IPVS virtual service, by Protocol and Address or by Mark.
type Service struct {
	// Protocol is "tcp", "udp" or "sctp".
	Protocol string
	// Address is the unspecified address of its family for a service that matches a Mark.
	Address netip.AddrPort
	Mark    uint32
}

// String is the object's name in actions and findings.
func (o Object) String() string {
	switch {
	case o.Kind == KindTable:
		return o.Family + " " + o.Name
	case o.Kind == KindChain && o.Legacy:
		return o.Family + " " + o.Table + " " + o.Name + " (legacy)"
	case o.Kind == KindChain:
		return o.Family + " " + o.Table + " " + o.Name
	case o.Kind == KindService && o.Service.Mark != 0:
		return fmt.Sprintf("fwmark %d", o.Service.Mark)
	case o.Kind == KindService:
		return o.Service.Protocol + " " + o.Service.Address.String()
	}
	return o.Name
}

// Probe describes the packet test.
type Probe struct {
	// Datapath is what carries the connection to the virtual address. With NoProxy it goes over loopback alone.
	Datapath   Mode
	IPv4, IPv6 bool
	// HostIPv6 says that the host has IPv6 on, whether or not the cluster uses it.
	HostIPv6 bool
	// Legacy says that iptables rules use the legacy back end.
	Legacy bool
	// Scheduler is the datapath's IPVS scheduler.
	Scheduler string
	// Modules are the planned modules that the kernel is believed to have, sorted. The test exercises each that it
	// knows, and uses no feature of any other.
	Modules []string
}
