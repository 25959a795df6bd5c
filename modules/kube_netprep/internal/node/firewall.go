package node

import (
	"net/netip"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
)

// The firewalls that can be read and managed.
const (
	Firewalld = "firewalld"
	UFW       = "ufw"
)

// HostFirewall is firewalld or ufw, as it is installed on a host.
type HostFirewall struct {
	Name string
	// Running says that it filters packets now, and Enabled that it is set to start at boot.
	Running, Enabled bool
	// Reloading says that a ufw command was at work while its rules were read.
	Reloading bool
	// Unreadable says why its configuration could not be read whole. Rules then prove nothing.
	Unreadable string
	// Denied says that the reason is only that this user is not root.
	Denied bool
	// Rules is its saved configuration.
	Rules []rules.Base

	// Ours are the openings that carry our name, and Theirs those of the operator that look the same.
	Ours, Theirs []Opening
	// Missing are those of Ours that are in the files, and not in the running ufw.
	Missing []Opening
	// Leftovers says that our files hold something other than Ours, or that the running firewall has not loaded them.
	Leftovers bool
	// Unwritable says why root could not change its files.
	Unwritable string

	// ReloadFlushes is why each reload empties the tables of iptables, or nil.
	ReloadFlushes *Cause

	// The rest describes firewalld.

	// Unsaved is what a reload would discard, and Unloaded what it would add. Each entry names one setting.
	Unsaved, Unloaded []string
	// Closing are those of Unloaded that could shut somebody out.
	Closing []string
	// UnsavedDenials are those of Unsaved that could stop the cluster's traffic now.
	UnsavedDenials []string
	// Silent says why the running daemon could not be asked for those two.
	Silent string
	// ClosedZones says that a zone in use drops or rejects ahead of late policies, as it does in release 0.9.
	ClosedZones bool
	// Zones are the ways into the site's zones, in the order in which a packet is tried against them.
	Zones []Zone
	// DeniesInEveryZone says that a policy of the site's would refuse the pods in a zone of ours too.
	DeniesInEveryZone bool
	// StrictForward says that connections which another program has translated are filtered too.
	StrictForward bool
	// NoPolicies marks a release before 0.9.
	NoPolicies bool
	// Objects are the names of its policies and of the site's services.
	Objects []string
}

// Zone is one of firewalld's, with what is bound to it.
type Zone struct {
	Name string
	// Default says that it takes what no other zone claims, and Accepts that its target is ACCEPT.
	Default, Accepts bool
	Sources          []netip.Prefix
	Interfaces       []string
}

// BanZones are those with which firewalld's users shut addresses and interfaces out.
var BanZones = []string{"block", "drop"}

// GuardFile holds the ruleset of the NodePortGuard.
const GuardFile = "/etc/kube_netprep-nodeports.nft"

// GuardTable is the NodePortGuard in the kernel.
var GuardTable = Object{Kind: KindTable, Family: "inet", Name: "kube_netprep_nodeports"}

// NodePortGuard is our nftables table that keeps NodePorts to cluster_clients, with the files that load it at boot.
type NodePortGuard struct {
	// Ruleset is the content of its file.
	Ruleset string
	// Present says that some part of it is on the host, and Whole that every part is.
	Present, Whole bool
}
