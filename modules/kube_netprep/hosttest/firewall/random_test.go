package firewall_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// randomRounds is raised by the tag full.
var randomRounds = 3

type dice struct{ *rand.Rand }

func (d dice) pick(choices ...string) string { return choices[d.IntN(len(choices))] }

func (d dice) source() string {
	return d.pick("192.0.2.12", "192.0.2.0/24", "192.0.2.128/25", "192.0.0.0/16", "198.51.100.0/24")
}

func (d dice) port() (ports, protocol string) {
	ports, protocol, _ = strings.Cut(d.pick("10250/tcp", "10000-11000/tcp", "2379-2380/tcp", "6443/tcp", "1000-7000/tcp", "4789/udp", "4789/tcp"), "/")
	return ports, protocol
}

func (d dice) ufwRules() string {
	script := "cp -a /tmp/ufw /tmp/default /etc; sed -i s/^ENABLED=yes/ENABLED=no/ /etc/ufw/ufw.conf; /usr/lib/ufw/ufw-init force-stop >/dev/null 2>&1 || true\n"
	for range 6 {
		ports, protocol := d.port()
		script += "ufw " + d.pick("allow", "allow", "allow", "limit", "deny", "reject") + d.pick("", "", " in on eth0", " in on eth1") +
			" from " + d.pick("any", d.source()) + " to " + d.pick("any", "any", "192.0.2.11", "192.0.2.99") +
			" port " + strings.Replace(ports, "-", ":", 1) + " proto " + protocol + "\n"
	}
	return script + "ufw default " + d.pick("deny", "reject", "allow") + "; ufw --force enable"
}

func (d dice) firewalldEntries() (xml string) {
	for range d.IntN(5) {
		ports, protocol := d.port()
		traffic := d.pick(fmt.Sprintf(`<port port="%s" protocol="%s"/>`, ports, protocol), `<service name="etcd-client"/><service name="etcd-server"/>`)
		if strings.HasPrefix(traffic, "<port") && d.IntN(3) > 0 {
			traffic = `<rule family="ipv4"` + d.pick("", ` priority="-5"`, ` priority="5"`) + `>` +
				d.pick("", `<source address="`+d.source()+`"`+d.pick("", ` invert="true"`)+`/>`, `<source ipset="some"/>`) +
				traffic + d.pick("<accept/>", "<accept/>", "<drop/>", "<reject/>") + "</rule>"
		}
		xml += traffic
	}
	return xml
}

func (d dice) firewalldRules() string {
	target := func() string { return d.pick("", "", ` target="ACCEPT"`, ` target="DROP"`) }
	var script string
	for _, file := range [][2]string{
		{"ipsets/some", `<ipset type="hash:net"><entry>` + d.source() + `</entry></ipset>`},
		{"zones/public", "<zone" + target() + ">" + d.firewalldEntries() + "</zone>"},
		{"zones/work", "<zone" + target() + `><interface name="` + d.pick("eth0", "eth+", "eth1") + `"/>` + d.firewalldEntries() + "</zone>"},
		{"zones/home", "<zone" + target() + `><source address="` + d.source() + `"/>` + d.firewalldEntries() + "</zone>"},
		{"policies/site", `<policy target="` + d.pick("CONTINUE", "CONTINUE", "REJECT") + `" priority="` + d.pick("-10", "10") + `"><ingress-zone name="` +
			d.pick("ANY", "work", "home") + `"/><egress-zone name="HOST"/>` + d.firewalldEntries() + "</policy>"},
	} {
		script += "echo " + lab.Quote(file[1]) + " >/etc/firewalld/" + file[0] + ".xml\n"
	}
	return "rm -f /etc/firewalld/*/kubernetes-*\n" + script + "firewall-cmd --reload"
}

// Whatever the rules are, a port is reported exactly when a real connection to it fails.
func TestReadingAgreesWithPackets(t *testing.T) {
	forBoth(t, func(t *testing.T, p product) { readingAgrees(t, p, newSite(t)) })
}

func readingAgrees(t *testing.T, p product, s *site) {
	p.switchOn(s.Host)
	s.Sh("[ ! -d /etc/ufw ] || cp -a /etc/ufw /etc/default /tmp")
	args := plain.With(lab.Args{"ipv6_stack": false, "cluster_nodes": s.peer.IPv4(), "node_roles": "control_plane,etcd"})
	flows := map[string][]string{
		"10250/tcp": {"tcp/10250"}, "6443/tcp": {"tcp/6443"}, "2379-2380/tcp": {"tcp/2379", "tcp/2380"}, "4789/udp": {"udp/4789"},
	}
	tried := []string{"tcp/10250", "tcp/6443", "tcp/2379", "tcp/2380", "udp/4789"}
	seen := map[bool]bool{}
	hasOldPolicies := p.name == firewalld.name && s.Sh("firewall-cmd --version") < "2"
	for seed := range randomRounds {
		rules := dice{rand.New(rand.NewPCG(7, uint64(seed)))}.ufwRules()
		if p.name == firewalld.name {
			rules = dice{rand.New(rand.NewPCG(7, uint64(seed)))}.firewalldRules()
		}
		s.Sh(rules + "\nconntrack -F 2>/dev/null")
		result := s.Check(args)
		s.listening(tried, func() {
			got := reached(s.peer, "", s.IPv4(), tried, time.Second)
			for flow, needed := range flows {
				check := result.Check("firewall/input/" + strings.Replace(flow, "/", "-", 1))
				blocked := check.Outcome == "failed"
				// Whether an old firewalld's policy knows the interface eth+ depends on its patches.
				if !blocked && hasOldPolicies && strings.Contains(rules, "eth+") {
					continue
				}
				passes := func() bool {
					return !slices.ContainsFunc(needed, func(n string) bool { return !slices.Contains(got, n) })
				}
				if !blocked && !passes() {
					got = append(got, reached(s.peer, "", s.IPv4(), needed, 10*time.Second)...)
				}
				assert.Equal(t, !passes(), blocked, "seed %d, %s: %s\n%s", seed, flow, check.Reason, rules)
				seen[blocked] = true
			}
		})
		if fix := result.Finding("firewall_blocks").Fix; fix != "" {
			paste(s.Host, fix)
			require.Zero(t, s.Check(args).Finding("firewall_blocks"), "seed %d: %s\n%s", seed, fix, rules)
			s.listening(tried, func() { s.expect(s.peer, "", []string{s.IPv4()}, tried, tried) })
		}
	}
	assert.Len(t, seen, 2, "the rules must both block and pass")
}
