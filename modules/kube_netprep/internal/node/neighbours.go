package node

import "slices"

// The programs that configure a host's interfaces.
const (
	NetworkManagerName = "NetworkManager"
	NetworkdName       = "systemd-networkd"
)

// The drop-ins that manage_network_manager writes. The first .network file that matches an interface wins, and the last
// setting in networkd.conf.d.
const (
	NetworkManagerFile = "/etc/NetworkManager/conf.d/kube_netprep.conf"
	NetworkdConfigFile = "/etc/systemd/networkd.conf.d/zz-kube_netprep.conf"
	NetworkdLinksFile  = "/etc/systemd/network/00-00-kube_netprep.network"
)

// Neighbours are other managers of the host's network.
type Neighbours struct {
	// Systemd says that systemd starts this host, so that a unit which is enabled runs after the next boot.
	Systemd bool
	// Firewalls are those that are on, or that still hold rules of ours.
	Firewalls []HostFirewall
	Guard     NodePortGuard
	// EarlierIPSets says that firewalld still has the ipsets of release 0.2.0.
	EarlierIPSets bool
	// RulesetFlush is nil unless an enabled nftables.service deletes everybody's rules.
	RulesetFlush *RulesetFlush
	// NetworkManager and Networkd are nil unless they run or are enabled. Both are described without our own drop-ins.
	NetworkManager *NetworkManager
	Networkd       *Networkd
}

// Runs reports whether the firewall with this name filters packets now.
func (n Neighbours) Runs(firewall string) bool {
	return slices.ContainsFunc(n.Firewalls, func(f HostFirewall) bool { return f.Name == firewall && f.Running })
}

// RulesetFlush is how nftables.service flushes the ruleset.
type RulesetFlush struct {
	// InRules are the lines of its rules that do so whenever they are loaded, and InUnit its commands that do.
	InRules, InUnit []Place
	// Program is its nft, Configs the files that it loads, and Tables those that they define, such as "inet filter".
	Program         string
	Configs, Tables []string
}

// NetworkManager is its configuration.
type NetworkManager struct {
	Running bool
	// Unmanaged holds the interface name patterns that it leaves alone, such as "cali*".
	Unmanaged []string
}

// Networkd is the configuration of systemd-networkd.
type Networkd struct {
	Running bool
	// RemovesForeign says that it would remove routes or rules that are not its own.
	RemovesForeign bool
	// Networks are its .network files, in the order in which it tries them.
	Networks []NetworkFile
}

// NetworkFile is a .network file of systemd-networkd.
type NetworkFile struct {
	Path string
	// Match holds the patterns of each key of its [Match] section. One that begins with ! must not match.
	Match map[string][]string
	// Unmanaged says that it leaves the interfaces that it matches alone.
	Unmanaged bool
}
