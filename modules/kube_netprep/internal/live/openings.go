package live

import (
	"net/netip"
	"slices"
	"strconv"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// opening is the fix for a rule that took a packet. It accepts just before that rule, so that the rules of a
// NetworkPolicy, which come earlier, still count.
func opening(rule rules.Place, packet Sighting, pods netip.Prefix) (advice string, commands []string) {
	if rule.IsOneOf([]string{"firewalld", "ufw-*", "ufw6-*"}) {
		return "Prepare the nodes with manage_firewall: true, which opens what the cluster needs. To see the rule: " + rule.ListCommand(), nil
	}
	from, to := packet.From.Addr(), packet.To.Addr()
	family := map[bool]string{false: "ip", true: "ip6"}[from.Is6()]
	type match struct{ iptables, nft []string }
	fromPods := match{[]string{"-s", pods.String()}, []string{family, "saddr", pods.String()}}
	toPods := match{[]string{"-d", pods.String()}, []string{family, "daddr", pods.String()}}
	var matches []match
	switch hook := rule.Base.Hook; {
	case !pods.Contains(from) && !pods.Contains(to):
		protocol, port := map[uint8]string{TCP: "tcp", UDP: "udp"}[packet.Protocol], strconv.Itoa(int(packet.To.Port()))
		matches = []match{{[]string{"-s", from.String(), "-p", protocol, "--dport", port}, []string{family, "saddr", from.String(), protocol, "dport", port}}}
	case hook == rules.Output:
		matches = []match{toPods}
	case hook == rules.Input:
		matches = []match{fromPods}
	default:
		// Strangers must not be able to route to pods, so only answers and connections to a NodePort are let in.
		matches = []match{fromPods, {
			slices.Concat(toPods.iptables, []string{"-m", "conntrack", "--ctstate", "ESTABLISHED,RELATED"}),
			slices.Concat(toPods.nft, []string{"ct", "state", "established,related"}),
		}, {
			slices.Concat(toPods.iptables, []string{"-m", "conntrack", "--ctstate", "DNAT"}),
			slices.Concat(toPods.nft, []string{"ct", "status", "dnat"}),
		}}
	}
	chain := rule.Chain
	for _, m := range matches {
		switch {
		case chain.OfIPTables() && rule.IsPolicy():
			commands = append(commands, words.Command(chain.IPTables(slices.Concat([]string{"-A", chain.Name}, m.iptables, []string{"-j", "ACCEPT"})...)...))
		case chain.OfIPTables():
			commands = append(commands, words.Command(chain.IPTables(slices.Concat([]string{"-I", chain.Name, strconv.Itoa(rule.Position)}, m.iptables, []string{"-j", "ACCEPT"})...)...))
		case rule.IsPolicy():
			commands = append(commands, words.Command(slices.Concat([]string{"nft", "add", "rule", chain.Family, chain.Table, chain.Name}, m.nft, []string{"accept"})...))
		default:
			place := []string{"nft", "insert", "rule", chain.Family, chain.Table, chain.Name, "position", strconv.FormatUint(rule.Handle, 10)}
			commands = append(commands, words.Command(slices.Concat(place, m.nft, []string{"accept"})...))
		}
	}
	return "Accept pod traffic just before that rule, now and in the file that loads the firewall at boot.", commands
}
