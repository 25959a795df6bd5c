package hostpath

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// randomRuleset is a firewall of iptables rules and nft tables. Every rule has a counter and a comment of its own.
type randomRuleset struct {
	*rand.Rand
	podLink string
	rules   int
}

func pick[T any](r *randomRuleset, choices ...T) T { return choices[r.IntN(len(choices))] }

// spelling is a match or a verdict, in the words of iptables, ip6tables and nft.
type spelling struct{ ipv4, ipv6, nft string }

func both(iptables, nft string) spelling { return spelling{iptables, iptables, nft} }

func (r *randomRuleset) match(hook string) spelling {
	link, linkFlag, side, sideFlag := "iifname", "-i", "saddr", "-s"
	if hook == "output" || hook == "forward" && r.IntN(4) == 0 {
		link, linkFlag = "oifname", "-o"
	}
	if hook == "output" {
		side, sideFlag = "daddr", "-d"
	}
	onLink := func(name string) spelling {
		return both(linkFlag+" "+strings.Replace(name, "*", "+", 1), fmt.Sprintf("%s %q", link, name))
	}
	network := func(ipv4, ipv6 string) spelling {
		return spelling{sideFlag + " " + ipv4, sideFlag + " " + ipv6, pick(r,
			"ip "+side+" "+ipv4, "ip6 "+side+" "+ipv6, "ip "+side+" { 172.16.0.0/12, "+ipv4+" }", "ip6 "+side+" { fc00::/16, "+ipv6+" }")}
	}
	port := pick(r, "22", "6443", "10250")
	return pick(r,
		spelling{}, onLink(r.podLink), onLink(r.podLink), onLink("eth0"), onLink("docker0"),
		both("! "+linkFlag+" eth0", link+` != "eth0"`),
		network(podsIPv4.String(), podsIPv6.String()), network("10.0.0.0/8", "fd00::/8"), network("198.51.100.0/24", "2001:db8:5::/48"),
		both("-m conntrack --ctstate ESTABLISHED,RELATED", "ct state established,related"),
		both("-m conntrack --ctstate INVALID", "ct state invalid"),
		both("-p tcp --dport "+port, "tcp dport "+port),
		both("-p udp", "meta l4proto udp"),
	)
}

func (r *randomRuleset) verdict(mayReject bool) spelling {
	accept, drop := both("-j ACCEPT", "accept"), both("-j DROP", "drop")
	if !mayReject {
		return pick(r, accept, accept, drop)
	}
	return pick(r, accept, accept, accept, accept, drop, both("-j REJECT", "reject"))
}

// chains returns the rules of a base chain and of the chain below it.
func (r *randomRuleset) chains(hook, below string, mayReject bool) (base, sub []spelling) {
	rule := func(match, verdict spelling) spelling {
		r.rules++
		comment := fmt.Sprint("r", r.rules)
		return spelling{
			fmt.Sprintf("%s -m comment --comment %s %s", match.ipv4, comment, verdict.ipv4),
			fmt.Sprintf("%s -m comment --comment %s %s", match.ipv6, comment, verdict.ipv6),
			fmt.Sprintf("%s counter %s comment %q", match.nft, verdict.nft, comment),
		}
	}
	if r.IntN(2) == 0 {
		base = append(base, rule(both("-m conntrack --ctstate ESTABLISHED,RELATED", "ct state established,related"), both("-j ACCEPT", "accept")))
	}
	if r.IntN(4) > 0 {
		base = append(base, rule(spelling{"-p icmp", "-p ipv6-icmp", "meta l4proto ipv6-icmp"}, both("-j ACCEPT", "accept")))
	}
	for range r.IntN(5) {
		base = append(base, rule(r.match(hook), pick(r, r.verdict(mayReject), r.verdict(mayReject), both("-j "+below, "jump "+below))))
	}
	for range r.IntN(4) {
		sub = append(sub, rule(r.match(hook), pick(r, r.verdict(mayReject), r.verdict(mayReject), both("-j RETURN", "return"))))
	}
	return base, sub
}

func (r *randomRuleset) policy(hook string) string {
	if hook == "forward" && r.IntN(2) == 0 || r.IntN(5) == 0 {
		return "drop"
	}
	return "accept"
}

// script replaces the host's ruleset.
func (r *randomRuleset) script() string {
	var ipv4, ipv6, nft strings.Builder
	iptables := func(format string, args ...any) {
		fmt.Fprintf(&ipv4, format+"\n", args...)
		fmt.Fprintf(&ipv6, format+"\n", args...)
	}
	for _, table := range []string{"filter", "mangle"} {
		iptables("*%s", table)
		for _, hook := range []string{"input", "forward", "output"} {
			if r.IntN(map[string]int{"filter": 1, "mangle": 5}[table]) > 0 || hook == "output" && r.IntN(3) > 0 {
				continue
			}
			name, below := strings.ToUpper(hook), "site-"+hook
			iptables(":%s %s [0:0]\n:%s - [0:0]", name, strings.ToUpper(r.policy(hook)), below)
			base, sub := r.chains(hook, below, table == "filter")
			for i, chain := range [][]spelling{base, sub} {
				for _, rule := range chain {
					fmt.Fprintln(&ipv4, "-A", []string{name, below}[i], rule.ipv4)
					fmt.Fprintln(&ipv6, "-A", []string{name, below}[i], rule.ipv6)
				}
			}
		}
		iptables("COMMIT")
	}
	for _, priority := range []int{-10, 10} {
		fmt.Fprintf(&nft, "table inet site%d {\n", priority+10)
		for _, hook := range []string{"prerouting", "input", "forward", "output"} {
			if r.IntN(map[string]int{"prerouting": 8, "input": 3, "forward": 2, "output": 8}[hook]) > 0 {
				continue
			}
			base, sub := r.chains(hook, "below_"+hook, hook != "prerouting")
			fmt.Fprintf(&nft, "chain below_%s {\n", hook)
			for _, rule := range sub {
				fmt.Fprintln(&nft, rule.nft)
			}
			fmt.Fprintf(&nft, "}\nchain on_%s {\ntype filter hook %[1]s priority %d; policy %s;\n", hook, priority, r.policy(hook))
			for _, rule := range base {
				fmt.Fprintln(&nft, rule.nft)
			}
			fmt.Fprintln(&nft, "}")
		}
		fmt.Fprintln(&nft, "}")
	}
	return fmt.Sprintf("nft -f - <<END\nflush ruleset\n%sEND\niptables-restore <<END\n%sEND\nip6tables-restore <<END\n%sEND\n", &nft, &ipv4, &ipv6)
}
