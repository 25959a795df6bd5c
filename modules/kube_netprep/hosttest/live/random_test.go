package live

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
	"kube_netprep/molecule/lab/kube"
)

// slips are the values that each option may be given by mistake.
var slips = map[string][]string{
	"kube_network_plugin":            {"calico", "cilium", "cni"},
	"kube_pods_subnet":               {"10.99.0.0/16", "10.244.0.0/24", "192.0.2.0/24"},
	"kube_service_addresses":         {"10.200.0.0/16"},
	"kube_proxy_mode":                {"iptables", "auto"},
	"kube_proxy_remove":              {"true"},
	"kube_apiserver_node_port_range": {"20000-22767"},
	"kube_apiserver_port":            {"8443"},
	"network_tunnels":                {"[]"},
	"network_tunnel_port":            {"4789"},
	"cluster_nodes":                  {"192.0.2.11", "192.0.2.12,192.0.2.13", "192.0.2.77", "192.0.2.11/24"},
	"node_roles":                     {"worker", "etcd"},
	"manage_firewall":                {"false"},
	"bridge_netfilter":               {"false"},
}

// putRight holds the value of each of those that the inventory does not give.
var putRight = lab.Args{
	"kube_proxy_remove": false, "kube_apiserver_node_port_range": "30000-32767", "kube_apiserver_port": 6443,
	"network_tunnels": "vxlan", "network_tunnel_port": 8472, "bridge_netfilter": true,
}

// Every one holds the client, whose calls are among those that must work.
var clientLists = []string{kube.ClientIPv4, kube.ClientIPv4, kube.ClientIPv4 + "," + lab.OutsiderIPv4, "0.0.0.0/0"}

type operator struct {
	*rand.Rand
	t *testing.T
	c *kube.Cluster
	// outsiderIsClient says, by node, what the last cluster_clients that it took allows.
	outsiderIsClient map[string]bool
	applied, refused int
}

func (o *operator) pick(choices []string) string { return choices[o.IntN(len(choices))] }

func (o *operator) options() map[string]string {
	options := map[string]string{}
	for range o.IntN(3) {
		name := o.pick(slices.Sorted(maps.Keys(slips)))
		options[name] = o.pick(slips[name])
	}
	if o.IntN(3) == 0 {
		options["cluster_clients"] = o.pick(clientLists)
	}
	if o.IntN(3) > 0 {
		options["remove_stale"] = "true"
	}
	return options
}

func (o *operator) note(host string, options map[string]string, applied bool) {
	if !applied {
		o.refused++
		return
	}
	if o.applied++; options["cluster_clients"] != "" {
		o.outsiderIsClient[host] = options["cluster_clients"] != kube.ClientIPv4
	}
}

func (o *operator) applyOnNode(h *lab.Host, options map[string]string) string {
	words := []string{lab.ModulePath, "--apply", "--json"}
	for _, name := range slices.Sorted(maps.Keys(options)) {
		words = append(words, name+"="+options[name])
	}
	h.InstallModule()
	out, _ := h.Command(words...).Output()
	result := lab.ParseResult(o.t, out)
	assert.False(o.t, result.Failed && result.Changed, "a refusal comes before any change: %s", result.Msg)
	o.note(h.Name, options, wasApplied(out))
	return fmt.Sprintf("%s: %s: %s", h.Name, strings.Join(words[1:], " "), result.Msg)
}

// play leaves out some of the inventory's variables.
func (o *operator) play() string {
	options, vars, arguments := o.options(), lab.Args{"kube_netprep_options": nil}, []string{}
	for _, name := range []string{"kube_network_plugin", "kube_pods_subnet", "kube_service_addresses", "kube_proxy_mode"} {
		if o.IntN(2) == 0 {
			vars[name] = nil
		}
	}
	for name, value := range options {
		vars["kube_netprep_"+name] = value
	}
	if o.IntN(2) == 0 {
		arguments = []string{"--limit", o.pick([]string{"node1", "node2", "node2,node3"})}
	}
	last := map[string][]byte{}
	for _, event := range o.c.With(vars).Playbook(prepare, arguments...).Events {
		if event.Status == "failed" || strings.Contains(string(event.Result), `"proxy_mode_reason"`) {
			last[event.Host] = event.Result
		}
	}
	require.NotEmpty(o.t, last)
	for host, result := range last {
		o.note(host, options, wasApplied(result))
	}
	return fmt.Sprintf("prepare %v %v", vars, arguments)
}

// runAtRandom ends with a right run, which must put every node as it was.
func runAtRandom(t *testing.T, c *kube.Cluster, seed uint64, runs int) {
	o := &operator{Rand: rand.New(rand.NewPCG(seed, 18)), t: t, c: c, outsiderIsClient: map[string]bool{}}
	o.applyOnNode(c.Nodes[0], map[string]string{"cluster_clients": "0.0.0.0/0"})
	require.ElementsMatch(t, forClients, reachedByOutsider(c, c.Nodes[0]), "the outsider's calls can succeed")
	for run := range runs {
		touched := c.Nodes
		if run%4 == 3 {
			t.Log(o.play())
		} else {
			touched = []*lab.Host{c.Nodes[o.IntN(len(c.Nodes))]}
			t.Log(o.applyOnNode(touched[0], o.options()))
		}
		require.Empty(t, c.Failures(), "seed %d, run %d", seed, run)
		for _, h := range touched {
			if reached := reachedByOutsider(c, h); o.outsiderIsClient[h.Name] {
				require.Subset(t, forClients, reached, "seed %d, run %d, %s", seed, run, h.Name)
			} else {
				require.Empty(t, reached, "seed %d, run %d, %s", seed, run, h.Name)
			}
		}
	}
	assert.True(t, o.applied > 1 && o.refused > 0, "the runs must include both outcomes: %d applied, %d refused", o.applied, o.refused)

	right := lab.Args{}
	for name, value := range putRight {
		right["kube_netprep_"+name] = value
	}
	// Only force takes back the NodePort ranges that were given by mistake, since any of them could be in use.
	c.With(right).Playbook(prepare, "-e", "kube_netprep_remove_stale=true kube_netprep_force=true").Succeeded()
	c.Works()
	for _, h := range c.Nodes {
		assert.Empty(t, reachedByOutsider(c, h), h.Name)
	}
}
