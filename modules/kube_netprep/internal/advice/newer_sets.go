package advice

import (
	"fmt"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// fatalSets are the sets that the nft in kube-proxy's image cannot list. The firewall's plan removes one of our own.
func fatalSets(h host) []node.Object {
	if h.Options.KubeVersion >= catalog.ProxyNFTMended {
		return nil
	}
	return lists.Where(h.facts.Netfilter.NewerSets, func(set node.Object) bool {
		return set.Table != "kube-proxy" && (!h.Options.ManageFirewall || !strings.HasPrefix(set.Name, "kube_netprep"))
	})
}

// proxyCrashes says whether kube-proxy's release is sure to crash on such a set, and whether it may.
func proxyCrashes(h host) (surely, perhaps bool) {
	mended, everMended := catalog.ProxyListsOwnSets[h.Options.KubeVersion]
	perhaps = h.Installer.IsKubeadm() && (!everMended || mended > 0 && h.Options.KubePatch < mended)
	return perhaps && h.Options.Given["kube_version"] && (!everMended || h.Options.KubePatch >= 0), perhaps
}

func newerSets(h host) []node.Finding {
	sets := fatalSets(h)
	surely, perhaps := proxyCrashes(h)
	if len(sets) == 0 || !perhaps {
		return nil
	}
	const releases = "1.33.11, 1.34.7, 1.35.4 or 1.36"
	first := sets[0]
	message := fmt.Sprintf("the set %q in nft table %s %s was written by a newer nft, and crashes the nft 1.0.6 in kube-proxy's image. "+
		"In nftables mode, kube-proxy before Kubernetes %s then programs no Service.", first.Name, first.Family, first.Table, releases)
	if len(sets) > 1 {
		message += fmt.Sprintf(" There are %d such sets.", len(sets))
	}
	f := finding.New(finding.NFTIncompatible, first.Family+" "+first.Table, message,
		"use one of those releases or a later one, and give it in full in kube_version; or use iptables mode; or declare each named set with typeof "+
			"in place of type, as in typeof ip saddr. For firewalld, replace each ipset with rich rules. To see the sets, run: nft --terse list sets")
	if surely {
		f = f.Blocking()
	}
	return []node.Finding{f}
}

func proxysNFT(h host) []node.Check {
	if h.Mode != node.NFTables || h.EtcdOnly || h.facts.Image || h.facts.Netfilter.Unreadable != "" {
		return nil
	}
	check := node.Check{Name: "kube-proxy/nft", Outcome: node.Untested, Topic: "kube-proxy's nft beside this host's sets"}
	switch surely, _ := proxyCrashes(h); {
	case len(fatalSets(h)) == 0:
		check.Outcome, check.Reason = node.Passed, "the host has no nft set that crashes this release of kube-proxy"
	case surely:
		check.Outcome, check.Reason = node.Failed, "the host has an nft set that crashes this release of kube-proxy"
	default:
		check.Reason = "the host has an nft set that crashes nft 1.0.6, and whether that harms kube-proxy depends on its exact image"
	}
	return []node.Check{check}
}
