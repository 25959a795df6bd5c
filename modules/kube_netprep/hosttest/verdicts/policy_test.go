// Package verdicts_test gives one policy to every dialect, and holds the verdicts against each other and against real connections.
package verdicts_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/host/fixture"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/netfiltertest"
	"kube_netprep/molecule/lab"
)

// The addresses of the test's network.
const (
	hostAddress, firstPeer, secondPeer = "203.0.113.10", "203.0.113.11", "203.0.113.12"
	podSubnet                          = "10.244.0.0/16"
)

var cluster = lab.Args{
	"kube_version": "1.34.3", "kube_proxy_mode": "iptables", "node_roles": "control_plane,etcd", "node_address": hostAddress,
	// This plugin opens nothing by itself, so the test's pods fare as real ones would.
	"kube_network_plugin": "calico", "network_dataplane": "nftables", "kube_pods_subnet": podSubnet,
	"cluster_nodes": []string{hostAddress, firstPeer, secondPeer}, "etcd_clients": []string{hostAddress, firstPeer},
}

var hooks = []string{"input", "forward", "output"}

// entry is a rule in no dialect. peer is the destination for the output hook, and the source for the others.
type entry struct {
	peer, protocol, ports string
	accepts               bool
	// style picks one of the ways in which nft and iptables can say the same.
	style int
}

// policy accepts what is established. For the rest, the first entry of the hook that matches decides, or else its default.
type policy struct {
	entries map[string][]entry
	closed  map[string]bool
	// besideProxy adds the rules of a real kube-proxy.
	besideProxy bool
}

func randomPolicy(seed int) policy {
	random := rand.New(rand.NewPCG(19, uint64(seed)))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	p := policy{entries: map[string][]entry{}, closed: map[string]bool{}, besideProxy: seed%2 == 1}
	for _, hook := range hooks {
		p.closed[hook] = random.IntN(2) == 0
		for range 1 + random.IntN(6) {
			e := entry{accepts: random.IntN(4) > 0 == p.closed[hook], style: random.IntN(5)}
			e.peer = pick("", "", firstPeer, secondPeer, "203.0.113.0/24", "203.0.113.0/24", podSubnet, "10.0.0.0/8", "198.51.100.0/24")
			e.protocol, e.ports, _ = strings.Cut(pick("", "", "tcp/10250", "tcp/2380", "tcp/2379-2380", "tcp/6443", "tcp/1024-20000", "udp/4789", "udp/1-9000"), "/")
			if hook == "forward" {
				// Half of the pods' network can only be told as "unknown".
				e.peer = pick("", podSubnet, podSubnet, "10.0.0.0/8", "10.0.0.0/8", "10.244.0.0/17", firstPeer)
				e.protocol, e.ports, _ = strings.Cut(pick("", "", "tcp/8080", "tcp/1024-20000", "udp/53", "udp/1-9000"), "/")
			}
			p.entries[hook] = append(p.entries[hook], e)
		}
	}
	return p
}

func (e entry) verdict(accept, drop, reject string) string {
	if e.accepts {
		return accept
	}
	return []string{drop, reject}[e.style%2]
}

func side(hook, source, destination string) string {
	if hook == "output" {
		return destination
	}
	return source
}

func (p policy) byDefault(hook string) string {
	return map[bool]string{true: "DROP", false: "ACCEPT"}[p.closed[hook]]
}

func (e entry) iptablesPorts() string {
	if e.protocol == "" {
		return ""
	}
	return fmt.Sprintf("-p %s %s %s", e.protocol, []string{"--dport", "-m multiport --dports"}[e.style%2], strings.Replace(e.ports, "-", ":", 1))
}

func (e entry) iptablesPeer(hook, negation string) string {
	if e.peer == "" {
		return ""
	}
	return negation + side(hook, "-s ", "-d ") + e.peer
}

// iptables is a script for one back end.
func (p policy) iptables(program string) string {
	var sets, chains, lines strings.Builder
	for _, hook := range hooks {
		chain := strings.ToUpper(hook)
		fmt.Fprintf(&chains, ":%s %s [0:0]\n", chain, p.byDefault(hook))
		fmt.Fprintf(&lines, "-A %s -m conntrack --ctstate ESTABLISHED,RELATED -j ACCEPT\n", chain)
		for i, e := range p.entries[hook] {
			name, verdict, peer := fmt.Sprint(hook, i), e.verdict("ACCEPT", "DROP", "REJECT"), e.iptablesPeer(hook, "")
			switch {
			case e.style == 1 && e.peer != "":
				fmt.Fprintf(&sets, "ipset create %s hash:net; ipset add %[1]s %s; ipset add %[1]s 192.0.2.128/25\n", name, e.peer)
				fmt.Fprintf(&lines, "-A %s -m set --match-set %s %s %s -j %s\n", chain, name, side(hook, "src", "dst"), e.iptablesPorts(), verdict)
			case e.style == 2 && e.peer != "":
				fmt.Fprintf(&chains, ":%s - [0:0]\n", name)
				fmt.Fprintf(&lines, "-A %s %s -j %s\n-A %[3]s %s -j RETURN\n-A %[3]s -j %[5]s\n", chain, e.iptablesPorts(), name, e.iptablesPeer(hook, "! "), verdict)
			case e.style == 3:
				fmt.Fprintf(&lines, "-A %s %s -j MARK --or-mark %d\n-A %[1]s %[4]s -m mark --mark %[3]d/%[3]d -j %[5]s\n", chain, peer, 1<<i, e.iptablesPorts(), verdict)
			default:
				fmt.Fprintf(&lines, "-A %s %s %s -j %s\n", chain, peer, e.iptablesPorts(), verdict)
			}
		}
	}
	return sets.String() + netfiltertest.Feed(program+"-restore", "*filter\n"+chains.String()+lines.String()+"COMMIT\n")
}

func (p policy) nft() string {
	var objects, bases strings.Builder
	for _, hook := range hooks {
		fmt.Fprintf(&bases, "chain %s {\ntype filter hook %[1]s priority 0; policy %s\nct state vmap { established : accept, related : accept }\n", hook, strings.ToLower(p.byDefault(hook)))
		for i, e := range p.entries[hook] {
			name, verdict, field := fmt.Sprint(hook, i), e.verdict("accept", "drop", "reject"), side(hook, "ip saddr", "ip daddr")
			peer, ports := field+" "+cmp.Or(e.peer, "0.0.0.0/0"), ""
			if e.protocol != "" {
				ports = e.protocol + " dport " + e.ports
			}
			switch {
			case e.style == 1 && e.peer != "":
				fmt.Fprintf(&objects, "set %s { type ipv4_addr; flags interval; elements = { %s, 192.0.2.128/25 }; }\n", name, e.peer)
				fmt.Fprintf(&bases, "%s @%s %s %s\n", field, name, ports, verdict)
			case e.style == 2 && e.peer != "":
				fmt.Fprintf(&objects, "chain %s { %s != %s return; %s; }\n", name, field, e.peer, verdict)
				fmt.Fprintf(&bases, "%s jump %s\n", ports, name)
			case e.style == 3:
				fmt.Fprintf(&bases, "%s meta mark set meta mark | %d\n%s meta mark & %[2]d != 0 %[4]s\n", peer, 1<<i, ports, verdict)
			case e.style == 4 && e.peer != "" && e.protocol != "":
				fmt.Fprintf(&bases, "%s . meta l4proto . th dport vmap { %s . %s . %s : %s }\n", field, e.peer, e.protocol, e.ports, verdict)
			default:
				fmt.Fprintf(&bases, "%s %s %s\n", peer, ports, verdict)
			}
		}
		bases.WriteString("}\n")
	}
	return netfiltertest.Feed("nft -f -", "table inet site {\n"+objects.String()+bases.String()+"}\n")
}

// ufw is its files, by path.
func (p policy) ufw() fixture.Files {
	defaults, user, before := "IPV6=no\n", "*filter\n:ufw-user-limit - [0:0]\n:ufw-user-limit-accept - [0:0]\n", "*filter\n"
	var userRules, beforeRules string
	for _, hook := range hooks {
		defaults += fmt.Sprintf("DEFAULT_%s_POLICY=%q\n", strings.ToUpper(hook), p.byDefault(hook))
		user, before = user+":ufw-user-"+hook+" - [0:0]\n", before+":ufw-before-"+hook+" - [0:0]\n"
		beforeRules += "-A ufw-before-" + hook + " -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT\n"
		for _, e := range p.entries[hook] {
			userRules += fmt.Sprintf("-A ufw-user-%s %s %s -j %s\n", hook, e.iptablesPorts(), e.iptablesPeer(hook, ""), e.verdict("ACCEPT", "DROP", "REJECT"))
		}
	}
	return fixture.Files{
		"/etc/default/ufw": defaults, "/etc/ufw/ufw.conf": "ENABLED=yes\nLOGLEVEL=off\n",
		"/etc/ufw/before.rules": before + beforeRules + "COMMIT\n", "/etc/ufw/user.rules": user + userRules + "COMMIT\n",
	}
}

// firewalld is its files, by path.
func (p policy) firewalld() fixture.Files {
	files := fixture.Files{"/etc/firewalld/zones/public.xml": `<zone><interface name="lan0"/><interface name="cali+"/></zone>`}
	for _, hook := range hooks {
		ends := map[string][2]string{"input": {"ANY", "HOST"}, "forward": {"ANY", "ANY"}, "output": {"HOST", "ANY"}}[hook]
		text := fmt.Sprintf(`<policy priority="-100" target=%q><ingress-zone name=%q/><egress-zone name=%q/>`, p.byDefault(hook), ends[0], ends[1])
		for i, e := range p.entries[hook] {
			text += fmt.Sprintf(`<rule family="ipv4" priority="%d"><%s address=%q/>`, i-100, side(hook, "source", "destination"), cmp.Or(e.peer, "0.0.0.0/0"))
			if e.protocol != "" {
				text += fmt.Sprintf(`<port port=%q protocol=%q/>`, e.ports, e.protocol)
			}
			text += e.verdict("<accept/>", "<drop/>", "<reject/>") + "</rule>"
		}
		files["/etc/firewalld/policies/site-"+hook+".xml"] = text + "</policy>"
	}
	return files
}
