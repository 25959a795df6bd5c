package kmod

import (
	"io"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// running is what the running kernel shows of its modules. A nil one shows nothing.
type running struct {
	root       hostfs.Root
	loaded     map[string]bool
	monolithic bool
}

// withParameters are the modules that have a folder in /sys/module even when they are built in.
var withParameters = []string{"nf_conntrack", "ip_vs", "ip_set", "xt_recent", "vxlan", "geneve", "ipip"}

// procEntries exist in every network namespace exactly when their module is in the kernel.
var procEntries = map[string]string{
	"br_netfilter": "/proc/sys/net/bridge",
	"nf_conntrack": "/proc/sys/net/netfilter/nf_conntrack_max",
	"ip_vs":        "/proc/sys/net/ipv4/vs",
}

func observeRunning(root hostfs.Root) *running {
	r := &running{root: root, loaded: map[string]bool{}}
	root.Stream("/proc/modules", func(file io.Reader) {
		scanLines(file, func(line []byte) {
			if name, details, _ := strings.Cut(string(line), " "); !strings.Contains(details, " Unloading ") {
				r.loaded[name] = true
			}
		})
	})
	r.monolithic = !root.Exists("/proc/modules") && root.Exists("/proc/version")
	return r
}

func (r *running) hasLoaded(name string) bool { return r != nil && r.loaded[name] }

// infer tells whether a module that is not loaded is built in, from the traces that it would leave.
func (r *running) infer(name string) node.ModuleState {
	if r == nil {
		return node.Unknown
	}
	entry, hasEntry := procEntries[name]
	switch {
	case r.root.Exists("/sys/module/" + name + "/initstate"):
		return node.Loaded
	case r.root.Exists("/sys/module/" + name), hasEntry && r.root.Exists(entry):
		return node.Builtin
	case hasEntry && r.root.Exists("/proc/sys/net/ipv4"):
		return node.Absent
	case slices.Contains(withParameters, name) && r.root.Exists("/sys/module/printk"):
		return node.Absent
	}
	for _, parent := range parentsOf(name) {
		if state := r.infer(parent); r.loaded[parent] || state == node.Loaded || state == node.Absent {
			return node.Absent
		}
	}
	return node.Unknown
}

// families says, by the start of a name, which module must be built in for another to be.
var families = []struct{ prefix, parent string }{
	{"nft_", "nf_tables"},
	{"nft_ct", "nf_conntrack"},
	{"nft_nat", "nf_nat"},
	{"nft_masq", "nf_nat"},
	{"nft_chain_nat", "nf_nat"},
	{"nft_compat", "x_tables"},
	{"nf_nat", "nf_conntrack"},
	{"nf_conntrack_", "nf_conntrack"},
	{"ip_vs_", "ip_vs"},
	{"ip_set_", "ip_set"},
	{"xt_", "x_tables"},
	{"xt_set", "ip_set"},
	{"xt_ipvs", "ip_vs"},
	{"xt_physdev", "br_netfilter"},
	{"xt_conntrack", "nf_conntrack"},
	{"xt_CT", "nf_conntrack"},
	{"xt_nat", "nf_nat"},
	{"xt_MASQUERADE", "nf_nat"},
	{"xt_nfacct", "nfnetlink_acct"},
	{"ipt_", "x_tables"},
	{"ip6t_", "x_tables"},
	{"ip_tables", "x_tables"},
	{"ip6_tables", "x_tables"},
	{"iptable_", "ip_tables"},
	{"ip6table_", "ip6_tables"},
	{"br_netfilter", "bridge"},
}

func parentsOf(name string) []string {
	var parents []string
	for _, family := range families {
		if strings.HasPrefix(name, family.prefix) && isKnown(name) {
			parents = append(parents, family.parent)
		}
	}
	return parents
}
