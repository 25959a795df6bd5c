// Package netfiltertest writes shell scripts that give a test host, through the real tools, objects in the shape of
// kube-proxy's and of other owners'.
package netfiltertest

import (
	"fmt"
	"net/netip"
	"strings"
)

// Backends are the words that tell the two sets of iptables programs apart.
var Backends = []string{"nft", "legacy"}

// Family is an IP family as the tools spell it.
type Family struct {
	Name, program, setPrefix, setFamily, addressType string
	first                                            netip.Addr
}

// The two families.
var (
	IPv4     = Family{"ip", "iptables", "KUBE-", "inet", "ipv4_addr", netip.MustParseAddr("10.96.0.0")}
	IPv6     = Family{"ip6", "ip6tables", "KUBE-6-", "inet6", "ipv6_addr", netip.MustParseAddr("fd00:96::")}
	Families = []Family{IPv4, IPv6}
)

// Program is the family's iptables program for a back end.
func (f Family) Program(backend string) string { return f.program + "-" + backend }

// Address is the cluster address of a Service.
func (f Family) Address(service int) netip.Addr {
	raw := f.first.AsSlice()
	raw[len(raw)-2], raw[len(raw)-1] = byte((service+1)>>8), byte(service+1)
	address, _ := netip.AddrFromSlice(raw)
	return address
}

func (f Family) withPort(service int, port uint16) netip.AddrPort {
	return netip.AddrPortFrom(f.Address(service), port)
}

// Feed is a command with its input.
func Feed(command, input string) string { return command + " <<'END'\n" + input + "END\n" }

// Restore adds tables in the format of iptables-save to what is there.
func (f Family) Restore(backend, tables string) string {
	return Feed(f.Program(backend)+"-restore --noflush --counters", tables)
}

func declare(chains ...string) string {
	return ":" + strings.Join(chains, " - [0:0]\n:") + " - [0:0]\n"
}

var sharedNAT = declare("KUBE-SERVICES", "KUBE-POSTROUTING", "KUBE-MARK-MASQ") + `-I PREROUTING -m comment --comment portals -j KUBE-SERVICES
-I OUTPUT -m comment --comment portals -j KUBE-SERVICES
-I POSTROUTING -j KUBE-POSTROUTING
-A KUBE-MARK-MASQ -j MARK --set-xmark 0x4000/0x4000
-A KUBE-POSTROUTING -m mark --mark 0x4000/0x4000 -j MASQUERADE
`

var sharedFilter = declare("KUBE-FORWARD", "KUBE-PROXY-FIREWALL") + `-I FORWARD -j KUBE-FORWARD
-I INPUT -m conntrack --ctstate NEW -j KUBE-PROXY-FIREWALL
-A KUBE-FORWARD -m mark --mark 0x4000/0x4000 -j ACCEPT
`

// IPTablesMode gives each Service a chain, and two endpoints with a chain each.
func (f Family) IPTablesMode(backend string, services int) string {
	var chains, rules strings.Builder
	for i := range services {
		service, comment := fmt.Sprintf("KUBE-SVC-%016d", i), fmt.Sprintf("-m comment --comment default/web-%d", i)
		chains.WriteString(declare(service))
		fmt.Fprintf(&rules, "-A KUBE-SERVICES -d %s -p tcp %s --dport 80 -j %s\n", f.Address(i), comment, service)
		for n, choice := range []string{"-m statistic --mode random --probability 0.5", ""} {
			endpoint := fmt.Sprintf("KUBE-SEP-%015d%d", i, n)
			chains.WriteString(declare(endpoint))
			fmt.Fprintf(&rules, "-A %s %s %s -j %s\n", service, comment, choice, endpoint)
			fmt.Fprintf(&rules, "-A %s -s %s %s -j KUBE-MARK-MASQ\n", endpoint, f.Address(i), comment)
			fmt.Fprintf(&rules, "-A %s -p tcp %s -j DNAT --to-destination %s\n", endpoint, comment, f.withPort(i, uint16(8080+n)))
		}
	}
	return f.Restore(backend, "*nat\n"+declare("KUBE-NODEPORTS", "KUBE-PROXY-CANARY")+chains.String()+sharedNAT+rules.String()+
		"-A KUBE-SERVICES -m addrtype --dst-type LOCAL -j KUBE-NODEPORTS\nCOMMIT\n"+
		"*filter\n"+declare("KUBE-SERVICES", "KUBE-EXTERNAL-SERVICES", "KUBE-NODEPORTS", "KUBE-PROXY-CANARY")+sharedFilter+
		"-I OUTPUT -m conntrack --ctstate NEW -j KUBE-SERVICES\n-I INPUT -j KUBE-EXTERNAL-SERVICES\n-I INPUT -j KUBE-NODEPORTS\nCOMMIT\n"+
		"*mangle\n"+declare("KUBE-PROXY-CANARY")+"COMMIT\n")
}

// IPVSModeRules are the chains and ipsets of ipvs mode, which need no IPVS.
func (f Family) IPVSModeRules(backend string, services int) string {
	var sets strings.Builder
	fmt.Fprintf(&sets, "create %sNODE-PORT-TCP bitmap:port range 0-65535\n", f.setPrefix)
	fmt.Fprintf(&sets, "create %.31s hash:ip,port,net family %s\n", f.setPrefix+"LOAD-BALANCER-SOURCE-CIDR", f.setFamily)
	fmt.Fprintf(&sets, "create %sCLUSTER-IP hash:ip,port family %s\n", f.setPrefix, f.setFamily)
	for i := range services {
		fmt.Fprintf(&sets, "add %sCLUSTER-IP %s,tcp:80\n", f.setPrefix, f.Address(i))
	}
	return Feed("ipset restore", sets.String()) + f.Restore(backend,
		"*nat\n"+declare("KUBE-NODE-PORT", "KUBE-LOAD-BALANCER")+sharedNAT+
			"-A KUBE-SERVICES -m set --match-set "+f.setPrefix+"CLUSTER-IP dst,dst -j KUBE-MARK-MASQ\n"+
			"-A KUBE-SERVICES -m addrtype --dst-type LOCAL -j KUBE-NODE-PORT\n"+
			"-A KUBE-NODE-PORT -p tcp -m set --match-set "+f.setPrefix+"NODE-PORT-TCP dst -j KUBE-MARK-MASQ\nCOMMIT\n"+
			"*filter\n"+declare("KUBE-NODE-PORT", "KUBE-IPVS-FILTER", "KUBE-SOURCE-RANGES-FIREWALL")+sharedFilter+
			"-I INPUT -j KUBE-IPVS-FILTER\n-I INPUT -j KUBE-NODE-PORT\nCOMMIT\n")
}

// IPVSModeServices are the link of ipvs mode and, for each Service, an address on it and a virtual service.
func (f Family) IPVSModeServices(services int) string {
	var addresses, virtual strings.Builder
	for i := range services {
		fmt.Fprintf(&addresses, "address add %s dev kube-ipvs0\n", f.Address(i))
		fmt.Fprintf(&virtual, "-A -t %s -s rr\n", f.withPort(i, 80))
	}
	return "[ -e /sys/class/net/kube-ipvs0 ] || ip link add kube-ipvs0 type dummy\n" +
		Feed("ip -batch -", addresses.String()) + Feed("ipvsadm --restore", virtual.String())
}

// NFTablesMode is kube-proxy's table, with a chain for each Service and one for its endpoint. It is loaded in small
// transactions, since a large one holds a core of the machine's kernel for half a minute.
func (f Family) NFTablesMode(services int) string {
	const servicesAtOnce = 200
	var script, text strings.Builder
	table := f.Name + " kube-proxy"
	fmt.Fprintf(&text, "add table %s\nadd map %[1]s service-ips { type %s . inet_proto . inet_service : verdict; }\n", table, f.addressType)
	fmt.Fprintf(&text, "add chain %s nat-output { type nat hook output priority -100; }\n", table)
	fmt.Fprintf(&text, "add rule %s nat-output %s daddr . meta l4proto . th dport vmap @service-ips\n", table, f.Name)
	for i := range services {
		service, endpoint := fmt.Sprintf("service-%08X-default/web-%d/tcp/http", i, i), fmt.Sprintf("endpoint-%08X-default/web-%d/tcp/http__pod/8080", i, i)
		fmt.Fprintf(&text, "add chain %s %s\nadd chain %[1]s %[3]s\n", table, endpoint, service)
		fmt.Fprintf(&text, "add rule %s %s meta l4proto tcp dnat to %s\n", table, endpoint, f.withPort(i, 8080))
		fmt.Fprintf(&text, "add rule %s %s numgen random mod 1 vmap { 0 : goto %s }\n", table, service, endpoint)
		fmt.Fprintf(&text, "add element %s service-ips { %s . tcp . 80 : goto %s }\n", table, f.Address(i), service)
		if (i+1)%servicesAtOnce == 0 {
			script.WriteString(Feed("nft -f -", text.String()))
			text.Reset()
		}
	}
	return script.String() + Feed("nft -f -", text.String())
}

// Foreign is a default-drop firewall with counters, beside the chains and sets of kubelet, kube-router and Docker. It
// makes every built-in chain that kube-proxy uses.
func (f Family) Foreign(backend string) string {
	set := f.setPrefix + "SRC-POLICY"
	return fmt.Sprintf("ipset create %s hash:net family %s\n", set, f.setFamily) + f.Restore(backend, `*filter
:INPUT DROP [0:0]
:FORWARD DROP [0:0]
:OUTPUT ACCEPT [0:0]
`+declare("KUBE-FIREWALL", "KUBE-KUBELET-CANARY", "KUBE-ROUTER-INPUT", "KUBE-NWPLCY-DEFAULT")+`-A INPUT -i lo -j ACCEPT
[7:700] -A INPUT -p tcp --dport 22 -j ACCEPT
[3:300] -A INPUT -p udp --dport 53
-A INPUT -j KUBE-FIREWALL
-A INPUT -j KUBE-ROUTER-INPUT
[5:500] -A KUBE-ROUTER-INPUT -m set --match-set `+set+` src -g KUBE-NWPLCY-DEFAULT
-A KUBE-FIREWALL -m mark --mark 0x8000/0x8000 -j DROP
COMMIT
*nat
:PREROUTING ACCEPT [0:0]
:INPUT ACCEPT [0:0]
:OUTPUT ACCEPT [0:0]
:POSTROUTING ACCEPT [0:0]
`+declare("DOCKER", "KUBE-KUBELET-CANARY", "ZONE")+`[9:900] -A PREROUTING -m addrtype --dst-type LOCAL -j DOCKER
-A OUTPUT -p udp --dport 5353 -j ZONE
-A POSTROUTING -o docker0 -j MASQUERADE
-A DOCKER -i docker0 -j RETURN
[2:200] -A DOCKER -p tcp --dport 8000 -j ZONE
-A ZONE -p tcp -j REDIRECT --to-ports 8001
COMMIT
*mangle
`+declare("KUBE-IPTABLES-HINT")+"COMMIT\n") + Feed("nft -f -", "table "+f.Name+` firewall {
	chain input { type filter hook input priority 10; udp dport 69 drop; }
}
`)
}

// Snapshot prints the rules of both back ends with their counters, the other nft tables and the ipsets.
const Snapshot = `for save in iptables-nft-save ip6tables-nft-save iptables-legacy-save ip6tables-legacy-save; do
	echo $save; $save --counters 2>/dev/null | sed '/^#/d; /^:/s/ \[.*//'
done
nft list tables | grep -vE ' (filter|nat|mangle|raw)$' | while read -r table; do nft list $table; done
ipset save`

// WithoutTools is a command that runs the words after it with every netfilter tool out of sight.
var WithoutTools = []string{"unshare", "--mount", "sh", "-ec", `mount -t tmpfs none /usr/sbin; exec "$@"`, "sh"}
