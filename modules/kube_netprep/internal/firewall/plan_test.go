package firewall

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/firewall/firewalld"
	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/firewall/ufw"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/step"
)

func randomCluster(random *rand.Rand) Cluster {
	port := func(n int) node.Ports { return node.Ports{{First: n, Last: n}} }
	c := Cluster{IPv4: true, NodePorts: node.Ports{{First: 30000, Last: 32767}}, Pods: []netip.Prefix{node.ParseNetwork("10.244.0.0/16")}}
	c.Flows = []node.Flow{
		{Protocol: node.TCP, Ports: port(10250), From: node.FromNodes}, {Protocol: node.TCP, Ports: c.NodePorts, From: node.FromClients},
		{Protocol: node.AnyProtocol, From: node.FromPods},
		[]node.Flow{{Protocol: node.UDP, Ports: port(4789), From: node.FromNodes}, {Protocol: node.IPInIP, From: node.FromNodes}}[random.IntN(2)],
	}
	c.AllFlows, c.TunnelFlows = c.Flows, c.Flows[3+random.IntN(2):]
	c.Plugin.Pods, c.Plugin.TunnelInterfaces = []catalog.Pods{{}, {Interface: "cni0", Bridged: true}, {Interface: "cali"}}[random.IntN(3)], []string{"flannel*"}
	for range 1 + random.IntN(8) {
		c.Nodes = append(c.Nodes, node.ParseNetwork(fmt.Sprintf("192.0.2.%d", random.IntN(12))))
	}
	if random.IntN(2) == 0 {
		c.Clients = []netip.Prefix{node.ParseNetwork(fmt.Sprintf("198.51.%d.0/24", random.IntN(3)))}
	}
	return c
}

const stockUser, stockBefore = "*filter\n### RULES ###\n\n### END RULES ###\nCOMMIT\n", "*nat\nCOMMIT\n*filter\nCOMMIT\n"

// Each firewall's files go through a series of clusters, of which some run on a node in use.
func TestEverySeriesOfRunsConverges(t *testing.T) {
	for seed := range uint64(15) {
		random := rand.New(rand.NewPCG(seed, 1))
		stock := map[string]string{ufw.File("user", false): stockUser, ufw.File("before", false): stockBefore}
		stock[ufw.File("after", false)] = stockBefore
		ufw := ufw.Config{Files: stock, Number: func(string, string) string { return "" }}
		var record node.OwnedList
		firewalls := []node.HostFirewall{{Name: node.Firewalld, Running: true}, {Name: node.UFW, Running: true}}
		run := func(in Input) (changes int) {
			in.Firewalls, in.Recorded = firewalls, record
			plan := Plan(in)
			steps := plan.Steps
			record = plan.Owned
			firewalls = lists.Map(firewalls, func(f node.HostFirewall) node.HostFirewall {
				var add, remove []node.Opening
				for _, s := range steps {
					if rule, isRule := s.(step.FirewallRule); isRule && rule.Firewall == f.Name && rule.Remove {
						remove = append(remove, rule.Opening)
					} else if isRule && rule.Firewall == f.Name {
						add = append(add, rule.Opening)
					}
				}
				changes += len(add) + len(remove)
				if f.Name == node.Firewalld {
					var exact bool
					f.Ours, exact = firewalld.Openings(firewalld.Files(append(lists.Union(remove, f.Ours...)[len(remove):], add...)))
					require.True(t, exact, "seed %d", seed)
					return f
				}
				edited, err := ufw.Edit(add, remove)
				require.NoError(t, err)
				for file, content := range ufw.Files {
					if _, changed := edited[file]; !changed {
						edited[file] = content
					}
				}
				ufw.Files = edited
				f.Ours, _ = ufw.Openings()
				return f
			})
			return changes
		}

		for range 6 {
			in := Input{Cluster: randomCluster(random), Manage: true, Retire: random.IntN(2) == 0, PartialNodes: random.IntN(4) == 0}
			wanted := node.Merge(in.Cluster.Nodes...)
			if !in.Retire || in.PartialNodes {
				wanted = node.Merge(append(wanted, AdmittedNodes(firewalls)...)...)
			}
			run(in)
			for i := range firewalls {
				require.Equal(t, wanted, AdmittedNodes(firewalls[i:i+1]), "seed %d, %s", seed, firewalls[i].Name)
			}
			require.Zero(t, run(in), "seed %d", seed)
		}
		run(Input{Reset: true, Retire: true})
		assert.Empty(t, firewalls[0].Ours)
		assert.Equal(t, stock, ufw.Files, "seed %d", seed)
	}
}

func TestVariablesOfAFixAreCheckedFirst(t *testing.T) {
	script, unknown := withVariables(`a '<NODE_NETWORK>' 'x="<POD_SUBNET>" y' && for source in b; do c '<source>'; done`)
	assert.Equal(t, []string{"NODE_NETWORK", "POD_SUBNET"}, unknown)
	assert.Equal(t, `: "${NODE_NETWORK:?}" "${POD_SUBNET:?}" &&`+"\n  "+`a "$NODE_NETWORK" 'x="'"$POD_SUBNET"'" y' && for source in b; do c "$source"; done`, script)
}

func FuzzFirewallFiles(f *testing.F) {
	f.Add(`<zone target="ACCEPT"><source address="::1"/><port protocol="tcp" port="9-1"/><rule><service name="x"/><accept/></rule></zone>`)
	f.Add("*filter\n### tuple ### route:allow any 1:5,7 0.0.0.0/0 any 10.0.0.0/8 in comment=41\n-A ufw-user-input ! -s a -p 4 -j ACCEPT -s\nCOMMIT")
	f.Fuzz(func(t *testing.T, text string) {
		noNumber := func(string, string) string { return "" }
		element, _ := firewalld.Parse(text)
		named := map[string]firewalld.Element{"public": element}
		zones := firewalld.Config{
			Major: 2, Zones: named, Policies: named, IPSets: named, Number: noNumber, Service: func(string) firewalld.Element { return element },
		}.Rules()
		config := ufw.Config{Files: map[string]string{ufw.File("user", false): text}, Number: noNumber}
		// Whatever the files hold, the judging ends, and a packet that does not pass has a cause.
		for _, bases := range [][]rules.Base{zones, config.Rules()} {
			asked := rules.Connection{Protocol: 6, Ports: rules.Numbers(1, 65535), Peers: [][]netip.Prefix{{node.AnyIPv4}}, In: &rules.Link{}}
			verdict := rules.Judge(bases, asked, nil)
			require.Equal(t, verdict.Outcome == rules.Passes, len(verdict.Denials) == 0)
		}
	})
}
