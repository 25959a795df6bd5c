//go:build vm

package vmtest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// bothIPTables is a command that appends a rule to a chain of its own, for IPv4 and IPv6.
func bothIPTables(table, rule string) string {
	return fmt.Sprintf(`for family in ip ip6; do printf '*%s\n:TRY -\n-A TRY %s\nCOMMIT\n' | ${family}tables-restore -n; done`, table, rule)
}

func bothNFT(chain string) string {
	return fmt.Sprintf(`nft 'table ip try { chain c%[1]x { %[2]s; }; }; table ip6 try { chain c%[1]x { %[2]s; }; }'`, chain[len(chain)-8:], chain)
}

func ipset(kind string) string {
	return fmt.Sprintf("ipset create %[1]s %[1]s; ipset create 6%[1]s %[1]s family inet6", kind)
}

func link(kind, options string) string {
	return "ip link add try-" + kind + " type " + kind + " " + options
}

// features are commands of the real tools that create one kind of match, target, set or interface.
var features = map[string]string{
	"filter": bothIPTables("filter", "-j ACCEPT"),
	"nat":    "iptables -t nat -A POSTROUTING -j ACCEPT; ip6tables -t nat -A PREROUTING -j ACCEPT",
	"mangle": "iptables -t mangle -A OUTPUT -j ACCEPT",
	"raw":    "iptables -t raw -A PREROUTING -j ACCEPT",

	"addrtype":   bothIPTables("filter", "-m addrtype --dst-type LOCAL"),
	"comment":    bothIPTables("filter", "-m comment --comment try"),
	"conntrack":  bothIPTables("filter", "-m conntrack --ctstate INVALID"),
	"hashlimit":  bothIPTables("filter", "-m hashlimit --hashlimit 1/s --hashlimit-name try"),
	"ipvs":       bothIPTables("nat", "-m ipvs --vdir ORIGINAL"),
	"limit":      bothIPTables("filter", "-m limit --limit 10/minute"),
	"mark":       bothIPTables("filter", "-m mark --mark 1/1 -j MARK --set-xmark 2/2"),
	"multiport":  bothIPTables("filter", "-p tcp -m multiport --dports 1,2"),
	"physdev":    bothIPTables("filter", "-m physdev --physdev-is-bridged"),
	"recent":     bothIPTables("nat", "-m recent --name try --set"),
	"rpfilter":   bothIPTables("raw", "-m rpfilter --invert --validmark"),
	"set":        "ipset create matched hash:ip; iptables -A OUTPUT -m set --match-set matched dst",
	"socket":     bothIPTables("mangle", "-m socket --transparent"),
	"state":      bothIPTables("filter", "-m state --state NEW"),
	"statistic":  bothIPTables("nat", "-m statistic --mode random --probability 0.5"),
	"tcp":        bothIPTables("filter", "-p tcp -m tcp --dport 53 --tcp-option 2"),
	"CT":         bothIPTables("raw", "-j NOTRACK"),
	"DNAT":       bothIPTables("nat", "-p tcp -j DNAT --to-destination :8080"),
	"MASQUERADE": bothIPTables("nat", "-j MASQUERADE --random-fully"),
	"NFLOG":      bothIPTables("filter", "-j NFLOG --nflog-group 100"),
	"REJECT":     bothIPTables("filter", "-j REJECT"),
	"TPROXY":     bothIPTables("mangle", "-p tcp -j TPROXY --on-port 1"),

	"hash:ip": ipset("hash:ip"), "hash:net": ipset("hash:net"), "hash:ip,port": ipset("hash:ip,port"),
	"hash:ip,port,ip": ipset("hash:ip,port,ip"), "hash:ip,port,net": ipset("hash:ip,port,net"),
	"bitmap:port": "ipset create ports bitmap:port range 0-65535",

	"nft-ct":         bothNFT("ct state invalid drop"),
	"nft-dnat":       bothNFT("type nat hook prerouting priority -100; tcp dport 1 dnat to :8080"),
	"nft-fib":        bothNFT("fib daddr type local"),
	"nft-masquerade": bothNFT("type nat hook postrouting priority 100; mark 1 masquerade fully-random"),
	"nft-numgen":     bothNFT("numgen random mod 2 == 0"),
	"nft-reject":     bothNFT("mark 1 reject"),
	"nft-inet-fib":   "nft 'table inet try { chain fibs { fib daddr type local; }; }'",
	"nft-inet-nat":   "nft 'table inet try { chain out { type nat hook postrouting priority 100; mark 1 masquerade; }; }'",
	"nft-queue":      "nft 'table inet try { chain queues { queue flags bypass to 100; }; }'",

	"bridge": link("bridge", ""), "dummy": link("dummy", ""), "ifb": link("ifb", ""), "veth": link("veth", ""),
	"vxlan": link("vxlan", "id 1 dstport 4789"), "geneve": link("geneve", "id 1 remote 192.0.2.1"),
	"ipip": link("ipip", "remote 192.0.2.1"), "wireguard": link("wireguard", ""),
	"macvlan":       "ip link add try-macvlan link eth0 type macvlan",
	"bridge-filter": "test -e /proc/sys/net/bridge/bridge-nf-call-iptables",
	"openvswitch":   "genl ctrl get name ovs_datapath",
	"flows":         "conntrack -L",
	"ipvs-service":  "ipvsadm -A -t 192.0.2.1:6443 -s rr; ipvsadm -a -t 192.0.2.1:6443 -r 192.0.2.2 -m",
	"esp": `for ends in '192.0.2.1 dst 192.0.2.2' '2001:db8::1 dst 2001:db8::2'; do
		ip xfrm state add src $ends proto esp spi 1 mode tunnel aead 'rfc4106(gcm(aes))' 0x$(printf %040d 1) 128; done`,

	"bpf":    "tc qdisc add dev lo clsact; tc filter add dev lo ingress bpf bytecode '1,6 0 0 0'",
	"tbf":    "tc qdisc add dev lo root tbf rate 1gbit burst 1m limit 1m",
	"mirred": "tc qdisc add dev eth0 ingress; tc filter add dev eth0 ingress protocol 0x88b5 u32 match u32 0 0 action mirred egress redirect dev lo",
}

// refusedFeatures tries each feature, and returns what the tools said of those that failed.
func refusedFeatures(t *testing.T, h *lab.Host, names []string) string {
	var script strings.Builder
	for _, name := range names {
		require.Contains(t, features, name)
		fmt.Fprintf(&script, "said=$(sh -ec %s 2>&1) || echo \"%s: $said\"\n", lab.Quote(features[name]), name)
	}
	return h.Sh(script.String())
}
