package ruleset_test

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/host/fixture"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/ruleset"
	"kube_netprep/modules/kube_netprep/internal/host/netns"
	"kube_netprep/modules/kube_netprep/internal/probe/dial"
	"kube_netprep/molecule/lab"
)

// Each script is loaded, and the verdict of reading it is held against a real connection from a pod to port 10250.
func TestReadingFollowsWhatPeopleWrite(t *testing.T) {
	if !lab.InNode(t, lab.With("tools")) {
		return
	}
	pod, err := netns.New()
	require.NoError(t, err)
	defer pod.Close()
	inPod := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), pod.FD())
	fixture.Sh(t, `ip link add cni0 up type veth peer name eth0 netns `+inPod+`; ip address add 10.244.0.1/24 dev cni0
		nsenter --net=`+inPod+` sh -ec 'ip link set eth0 up; ip address add 10.244.0.2/24 dev eth0'`)
	link, err := net.InterfaceByName("cni0")
	require.NoError(t, err)
	real := dial.Test{Protocol: dial.TCP, From: dial.End{Space: pod}, To: dial.End{At: netip.MustParseAddrPort("10.244.0.1:10250")}, Talk: dial.Echo}
	listener, err := real.To.ServeEcho(dial.TCP)
	require.NoError(t, err)
	defer func() { _ = listener.Close() }()
	asked := rules.Connection{
		Protocol: dial.TCP, Ports: rules.Numbers(10250, 10250), Peers: [][]netip.Prefix{fixture.Prefixes("10.244.0.0/24")},
		Other: netip.MustParsePrefix("10.244.0.1/32"), In: &rules.Link{Names: []string{"cni0"}, Index: link.Index},
	}

	judge := func(script string, want rules.Outcome) rules.Verdict {
		fixture.Sh(t, "nft flush ruleset; iptables-legacy -F; iptables-legacy -X; iptables-legacy -t raw -F; iptables-legacy -P INPUT ACCEPT; iptables-legacy -P OUTPUT ACCEPT\n"+
			lab.Until("ipset destroy")+"\n"+script)
		verdict := rules.Judge(ruleset.Snapshot(netfilter.Observe()).Bases, asked, nil)
		assert.Equal(t, want, verdict.Outcome, "%s\n%+v", script, verdict)
		switch want {
		case rules.Passes:
			assert.NoError(t, real.TryFor(20*time.Second), script)
		case rules.Blocked:
			assert.Error(t, real.TryFor(50*time.Millisecond), script)
		}
		return verdict
	}
	for input, want := range nftInputChains {
		judge("nft 'table inet wall { chain sub { tcp dport 22 accept; }; chain open { accept; }; chain in { type filter hook input priority 0; "+input+"; }; }'", want)
	}
	for script, want := range iptablesScripts {
		for _, program := range []string{"iptables-nft", "iptables-legacy"} {
			judge(strings.ReplaceAll(script, "ipt ", program+" "), want)
		}
	}
	doubt := judge("iptables -A INPUT -i lo -j ACCEPT; iptables -A INPUT -m time --timestart 08:00 -j ACCEPT; iptables -P INPUT DROP", rules.Undecided)
	assert.Equal(t, 2, doubt.Doubt.Position, "the verdict names the rule at which it stopped")
}

var nftInputChains = map[string]rules.Outcome{
	"policy drop; tcp dport 1-1024 accept; ip saddr 10.0.0.0/9 accept":                                   rules.Blocked,
	"policy drop; tcp dport 10000-11000 accept":                                                          rules.Passes,
	"policy drop; tcp dport > 10250 accept; tcp dport < 10250 accept":                                    rules.Blocked,
	"policy drop; tcp dport != { 22, 443 } accept":                                                       rules.Passes,
	"policy drop; tcp dport { 22, 10000-65535 } accept":                                                  rules.Passes,
	"policy drop; tcp dport { 22, 10000-10249, 10251-11000 } accept":                                     rules.Blocked,
	"policy drop; ip saddr 10.244.0.0/25 accept; ip saddr 10.244.0.128/25 accept":                        rules.Passes,
	"policy drop; ip saddr 10.244.0.0/25 accept":                                                         rules.Undecided,
	"policy drop; ip saddr . tcp dport { 10.0.0.0/8 . 10250, 1.2.3.4 . 5 } accept":                       rules.Passes,
	"policy drop; ip daddr . tcp dport { 10.244.0.1 . 22, 10.244.0.9 . 10250 } accept":                   rules.Blocked,
	"policy drop; ip6 saddr ::/0 accept; meta nfproto ipv6 accept":                                       rules.Blocked,
	"policy drop; goto sub; accept":                                                                      rules.Blocked,
	"goto sub; drop":                                                                                     rules.Passes,
	"jump sub; drop":                                                                                     rules.Blocked,
	"policy drop; iifname vmap { eth0 : drop, cni0 : jump open }":                                        rules.Passes,
	"policy drop; iifname vmap { eth0 : accept, * : jump sub }":                                          rules.Blocked,
	`policy drop; iifname { "cali*", "cni*" } accept`:                                                    rules.Passes,
	`policy drop; iifname "cni" accept; iif { lo, eth0 } accept`:                                         rules.Blocked,
	"policy drop; iif cni0 accept":                                                                       rules.Passes,
	"policy drop; ct state new accept":                                                                   rules.Blocked,
	"policy drop; ct state { new, established } accept":                                                  rules.Passes,
	"ct status dnat drop; ct state invalid drop; tcp flags & (fin|syn|rst|ack) != syn ct state new drop": rules.Passes,
	"policy drop; meta mark set 0x120 meta mark 0x100-0x200 accept":                                      rules.Passes,
	"meta mark set meta mark | 6; meta mark set meta mark & 3; meta mark 2 reject":                       rules.Blocked,
	"policy drop; fib daddr type local accept":                                                           rules.Passes,
	"fib saddr . iif oif missing drop; fib saddr oif 0 drop; meta pkttype multicast drop":                rules.Passes,
	"limit rate over 1000/second drop; log prefix seen counter":                                          rules.Passes,
	"meta hour 08:00-09:00 drop":                                                                         rules.Undecided,
	"meta hour 08:00-09:00 drop; reject":                                                                 rules.Blocked,
}

var iptablesScripts = map[string]rules.Outcome{
	"ipt -A INPUT -m state --state RELATED,ESTABLISHED -j ACCEPT; ipt -A INPUT -p tcp --syn --dport 22 -j ACCEPT; ipt -A INPUT -j LOG; ipt -A INPUT -j REJECT": rules.Blocked,
	"ipt -A INPUT -m state --state NEW -j ACCEPT; ipt -A INPUT -m state --state ESTABLISHED -j ACCEPT; ipt -P INPUT DROP":                                      rules.Passes,
	"ipt -A INPUT -p tcp -m multiport --dports 22,80:90,10250 -j ACCEPT; ipt -P INPUT DROP":                                                                    rules.Passes,
	"ipt -A INPUT -p tcp -m multiport ! --dports 22,10000:11000 -j ACCEPT; ipt -P INPUT DROP":                                                                  rules.Blocked,
	"ipt -A INPUT -i cni+ ! -p udp -d 10.244.0.1 -j ACCEPT; ipt -P INPUT DROP":                                                                                 rules.Passes,
	"ipt -A INPUT ! -i cni0 -j ACCEPT; ipt -A INPUT -f -j ACCEPT; ipt -A INPUT ! -s 10.0.0.0/8 -j ACCEPT; ipt -P INPUT DROP":                                   rules.Blocked,
	"ipt -N site; ipt -A INPUT -g site; ipt -A INPUT -j DROP":                                                                                                  rules.Passes,
	"ipt -N site; ipt -A site -j RETURN; ipt -A site -j ACCEPT; ipt -A INPUT -j site; ipt -A INPUT -j DROP":                                                    rules.Blocked,
	"ipt -A INPUT -m iprange --src-range 10.243.0.9-10.244.0.255 -j DROP":                                                                                      rules.Blocked,
	"ipt -A INPUT -m addrtype ! --dst-type LOCAL -j DROP; ipt -A INPUT -m conntrack ! --ctstate NEW,ESTABLISHED -j DROP":                                       rules.Passes,
	"ipt -A INPUT -m recent --set; ipt -A INPUT -m recent --update --seconds 1 --hitcount 19 -j DROP":                                                          rules.Passes,
	"ipt -t raw -A PREROUTING -m rpfilter --invert -j DROP; ipt -A INPUT -m pkttype --pkt-type broadcast -j DROP":                                              rules.Passes,
	"ipt -t raw -A PREROUTING -i cni0 -j MARK --set-mark 5; ipt -A INPUT -m mark --mark 4/4 -j DROP":                                                           rules.Blocked,
	"ipt -P OUTPUT DROP": rules.Blocked,
	"ipt -A OUTPUT -p tcp --sport 10250 -j ACCEPT; ipt -P OUTPUT DROP":                                                                  rules.Passes,
	"ipset create s bitmap:port range 1-65535; ipset add s 10250; ipt -A INPUT -m set --match-set s dst -j DROP":                        rules.Blocked,
	"ipset create s hash:net,port; ipset add s 10.0.0.0/8,tcp:10250; ipt -A INPUT -m set ! --match-set s src,dst -j DROP":               rules.Passes,
	"ipset create s hash:net,port; ipset add s 10.0.0.0/8,udp:10250; ipt -A INPUT -m set ! --match-set s src,dst -j DROP":               rules.Blocked,
	"ipset create s hash:ip,port,net; ipt -A INPUT -m set --match-set s src,dst,dst -j DROP":                                            rules.Passes,
	"ipset create s hash:net; ipset add s 10.0.0.0/8; ipset add s 10.244.0.0/16 nomatch; ipt -A INPUT -m set --match-set s src -j DROP": rules.Undecided,
}
