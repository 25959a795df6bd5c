package firewall

import (
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// recordName is the same for all openings that differ only in their source, so that the record stays small.
func recordName(firewall string, o node.Opening) string {
	if !o.IsRule() && o.Source.IsValid() {
		return firewall + ": the addresses of the " + string(o.From) + " (IPv" + o.Stack() + ")"
	}
	o.BySet = true
	return firewall + ": " + o.String()
}

func (n needs) owned(firewall string) (entries node.OwnedList) {
	for _, alike := range lists.GroupBy(n.sorted(), func(o node.Opening) string { return recordName(firewall, o) }) {
		entry := node.Owned{Kind: node.KindFirewallRule, Name: recordName(firewall, alike[0]), NeededBy: n[alike[0]]}
		if alike[0].Source.IsValid() {
			entry.Value = strings.Join(lists.Map(alike, node.Opening.SourceText), " ")
		}
		entries = append(entries, entry)
	}
	return entries
}

// claimed leaves to the operator each rule of ufw that has our comment and is not on record. Anybody can write a
// comment, while firewalld's files have names of our own.
func (in Input) claimed(firewall node.HostFirewall) node.HostFirewall {
	if firewall.Name != node.UFW || in.RecordLost {
		return firewall
	}
	recorded := map[[2]string]bool{}
	for _, entry := range in.Recorded {
		for source := range strings.FieldsSeq(entry.Value) {
			recorded[[2]string{entry.Name, source}] = true
		}
	}
	commented := firewall.Ours
	firewall.Ours, firewall.Theirs = nil, slices.Clip(firewall.Theirs)
	for _, o := range commented {
		if recorded[[2]string{recordName(firewall.Name, o), o.SourceText()}] {
			firewall.Ours = append(firewall.Ours, o)
		} else {
			o.From = ""
			firewall.Theirs = append(firewall.Theirs, o)
		}
	}
	return firewall
}
