package firewall

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/resource"
	"kube_netprep/modules/kube_netprep/internal/step"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// guardNames are those of a table that keeps redirected connections to the cluster's clients. kube-proxy redirects a
// NodePort or a ClusterIP before firewalld or ufw sees the packet, and neither can then refuse it.
type guardNames struct {
	table        node.Object
	file, notice string
}

var (
	ourGuard = guardNames{node.GuardTable, node.GuardFile, "# Written by kube_netprep for cluster_clients. Its next run undoes any change that is made here.\n"}
	// operatorsGuard is what a printed fix makes.
	operatorsGuard = guardNames{table: node.Object{Kind: node.KindTable, Family: "inet", Name: "kubernetes_clients"}, file: "/etc/kubernetes-clients.nft"}
)

// GuardUnit is the unit that loads our table at boot.
var GuardUnit = ourGuard.unit()

func (g guardNames) unit() string {
	return g.notice + `[Unit]
Description=Limit Kubernetes NodePorts to the cluster's clients
# The default dependencies would make a cycle with cloud-init, which waits for the network early in the boot.
DefaultDependencies=no
Wants=network-pre.target
Before=network-pre.target
After=local-fs.target nftables.service
ConditionPathExists=` + g.file + `

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=nft -f ` + g.file + `

[Install]
WantedBy=multi-user.target
`
}

// guardRuleset refuses a redirected connection to everyone whom the openings do not count among the cluster or its
// clients. It is empty when they refuse nobody.
func (in Input) guardRuleset(names guardNames, openings []node.Opening) string {
	if !in.Cluster.limitsClients() || !slices.ContainsFunc(openings, func(o node.Opening) bool { return o.From == node.FromClients }) {
		return ""
	}
	allowed := node.Merge(sourcesOf(lists.Where(openings, func(o node.Opening) bool { return o.Kind <= node.ToHost && o.Link == "" }))...)
	// Every plugin's interfaces count, so that a slip in the options cannot take the Services from the pods.
	clients := lists.Map(append([]string{"lo"}, catalog.LinkPatterns()...), func(link string) string { return `iifname "` + link + `" accept` })
	nodePorts := in.Cluster.NodePorts
	if !in.Retire {
		nodePorts = nodePorts.Union(in.RecordedNodePorts)
	}
	var guarded []string
	for _, span := range nodePorts {
		for _, protocol := range []node.Protocol{node.TCP, node.UDP} {
			guarded = append(guarded, fmt.Sprintf("ct status dnat meta l4proto %s ct original proto-dst %s", protocol, node.Ports{span}))
		}
	}
	redirected := "ct status dnat "
	if in.Cluster.Mode == node.IPVS || in.Cluster.Network.HasLink(catalog.IPVSLink) {
		// IPVS takes a ClusterIP as the host's own address, where a port that the site has opened would admit everyone.
		redirected = ""
	}
	for _, stack := range []string{"ip", "ip6"} {
		if sources := ofStack(allowed, stack == "ip6"); len(sources) > 0 {
			clients = append(clients, fmt.Sprintf("%s saddr { %s } accept", stack, strings.Join(lists.Map(sources, node.NetworkText), ", ")))
		}
		for _, services := range ofStack(in.guardedServices(), stack == "ip6") {
			guarded = append(guarded, fmt.Sprintf("%sct original %s daddr %s", redirected, stack, services))
		}
		for _, o := range openings {
			if o.Kind == node.ToPods && o.FromAnywhere() && o.IPv6 == (stack == "ip6") {
				guarded = lists.Union(guarded, fmt.Sprintf("ct original %s daddr %s", stack, o.Pods))
			}
		}
	}
	// The chain comes after the translation, so that a program of the site's own on such a port is left to the firewall.
	return names.notice + fmt.Sprintf(`table %[1]s
delete table %[1]s
table %[1]s {
	chain clients {
		%[2]s
		drop
	}
	chain prerouting {
		type filter hook prerouting priority 0; policy accept;
		ct state new %[3]s jump clients
	}
}
`, names.table, strings.Join(clients, "\n\t\t"), strings.Join(guarded, " jump clients\n\t\tct state new "))
}

func (c Cluster) limitsClients() bool {
	return node.Options{ClusterClients: c.Clients, IPv4: c.IPv4, IPv6: c.IPv6}.LimitsClients()
}

// servicesOnRecord names the Service networks in the record. They are there without the table too, for the day that it comes.
const servicesOnRecord = "the Service networks"

// guardedServices are the Service networks. A node in use keeps the earlier ones too, since nothing here shows which are real.
func (in Input) guardedServices() node.Networks {
	services := slices.Clone(in.Cluster.Services)
	if len(services) == 0 {
		services = append(services, catalog.KubeadmServices)
	}
	if earlier := in.Recorded.Find(node.KindFirewallRule, servicesOnRecord); earlier != nil && in.InUse && !in.Force {
		services = append(services, lists.Map(strings.Fields(earlier.Value), node.ParseNetwork)...)
	}
	// A hostPort and a load balancer have addresses in the host's networks, and stay as Kubernetes publishes them.
	return node.Merge(lists.Where(services, func(subnet netip.Prefix) bool {
		return !slices.ContainsFunc(in.Cluster.Network.Links, func(link node.Link) bool {
			return !catalog.MadeByCluster(link.Name) && slices.ContainsFunc(link.Addresses, subnet.Overlaps)
		})
	})...)
}

// guard adds the step for our table. Where nobody gave the clients, a node in use keeps the one that it has.
func (in Input) guard(plan resource.Plan, openings []node.Opening) resource.Plan {
	ruleset := in.guardRuleset(ourGuard, openings)
	change := step.GuardNodePorts{Live: in.Live}
	if in.Guard.Present {
		change.Before = new(cmp.Or(in.Guard.Ruleset, "incomplete\n"))
	}
	forClients := []string{"cluster_clients"}
	if len(openings) > 0 {
		services := strings.Join(lists.Map(in.guardedServices(), netip.Prefix.String), " ")
		plan.Owned = append(plan.Owned, node.Owned{Kind: node.KindFirewallRule, Name: servicesOnRecord, Value: services, NeededBy: forClients})
	}
	if ruleset != "" {
		change.After = &ruleset
		plan.Owned = append(plan.Owned, node.Owned{Kind: node.KindFirewallRule, Name: "table " + node.GuardTable.String(), NeededBy: forClients})
	}
	failure, hasFailed := in.Failures.Of(node.KindFile, node.GuardFile)
	switch {
	case hasFailed:
		plan.Findings = append(plan.Findings, finding.New(finding.FirewallFailed, node.GuardFile,
			fmt.Sprintf("the table that limits NodePorts to cluster_clients could not be changed: %s.", failure.Reason), "mend what this names, and run again."))
	case ruleset == "" && !in.Guard.Present, ruleset == in.Guard.Ruleset && in.Guard.Whole:
	case ruleset == "" && in.Cluster.Clients == nil && !in.Retire:
	default:
		plan.Steps = append(plan.Steps, change)
	}
	return plan
}

// guardCommands give the operator a table of their own. There are none where no table is needed or an address is not known.
func (in Input) guardCommands(firewall node.HostFirewall) []string {
	c := in.Cluster
	ruleset := in.guardRuleset(operatorsGuard, c.openings(firewall, c.AllFlows, false).sorted())
	if ruleset == "" || in.OperatorsGuard || in.Guard.Present || len(c.Nodes) == 0 {
		return nil
	}
	const unit = "kubernetes-clients.service"
	return []string{
		step.PutFile{Path: operatorsGuard.file, After: &ruleset}.Command(),
		step.PutFile{Path: "/etc/systemd/system/" + unit, After: new(operatorsGuard.unit())}.Command(),
		words.Command("nft", "-f", operatorsGuard.file), words.Command("systemctl", "enable", unit),
	}
}
