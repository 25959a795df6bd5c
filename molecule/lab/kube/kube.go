// Package kube is a whole cluster as a test host: three namespace nodes with the real kubeadm, kubelet, containerd,
// kube-proxy, CoreDNS and CNI plugins, and VXLAN set up as flannel does.
package kube

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// What every cluster has.
const (
	Version = "1.34.3"

	PodsIPv4, PodsIPv6         = "10.244.0.0/16", "fd00:244::/56"
	ServicesIPv4, ServicesIPv6 = "10.96.0.0/12", "fd00:96::/112"

	// The Service default/web has port 80 and this NodePort, for TCP and UDP. Its pods listen on 8080.
	WebIPv4, WebIPv6 = "10.96.0.80", "fd00:96::80"
	NodePort         = "30080"
	DNS              = "10.96.0.10"

	// Resolver is the nodes' name server, on the switch. It knows UpstreamName.
	Resolver, UpstreamName = "192.0.2.1", "upstream.test"

	// The client is beside the outsider, and is the one host in cluster_clients.
	ClientIPv4, ClientIPv6 = "198.51.100.20", "2001:db8:1::20"
)

// The firewalls that the nodes can run.
const (
	Firewalld = "firewalld"
	UFW       = "ufw"
)

// Options say what kind of cluster to start. The zero value is in nftables mode, with IPv4 and no firewall.
type Options struct {
	// Firewall runs on every node, and is managed by the module unless the cluster is Unprepared.
	Firewall string
	// Mode is kube-proxy's: nftables or iptables.
	Mode      string
	DualStack bool
	// Unprepared installs without anything of ours, as an operator would by hand.
	Unprepared bool
	// Vars are more inventory variables. They replace the usual ones of the same name.
	Vars lab.Args
	// Source is the folder from Release whose collection, module and manual start the cluster. Later plays use today's.
	Source string
	// Layers are more layers for the nodes.
	Layers []string
	// Later names workers that are neither prepared nor joined until Join.
	Later []string
	// MayBeBroken returns once the pods run, and does not wait until the cluster works.
	MayBeBroken bool
	// BeforeInstall runs when the hosts and their firewalls are up.
	BeforeInstall func(*Cluster) `json:"-"`
}

// Cluster is a running cluster, as one test sees it. Its methods fail that test.
type Cluster struct {
	Options
	// Nodes are node1, which is the control plane, node2 and node3.
	Nodes            []*lab.Host
	Switch           *lab.Switch
	Client, Outsider *lab.Host

	t   testing.TB
	dir string
	// home holds the collection. It is made on first use.
	home *string
}

var nodeNames = []string{"node1", "node2", "node3"}

// Start starts a cluster that ends with the test.
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	lab.NeedRoot(t)
	dir := t.TempDir()
	t.Cleanup(func() { require.NoError(t, Down(dir)) })
	return Up(t, dir, options, false)
}

// started keeps the machines of this process reachable, since one ends when its lifeline is collected.
var started sync.Map

// Up starts a cluster and records it in a folder, for Attach and Down. A detached one outlives this process.
func Up(t testing.TB, dir string, options Options, detached bool) *Cluster {
	t.Helper()
	options.Mode = cmp.Or(options.Mode, "nftables")
	require.Contains(t, []string{"nftables", "iptables"}, options.Mode, "a node cannot run this mode")
	require.Contains(t, []string{"", Firewalld, UFW}, options.Firewall, "there is no such firewall")
	text, err := json.Marshal(options)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "cluster.json"), text, 0o644))

	keep := func(m *lab.Machine, err error) *lab.Machine {
		require.NoError(t, err)
		started.Store(m.Dir, m)
		require.NoError(t, m.Save(filepath.Join(dir, m.Name+".host")))
		return m
	}
	hub := keep(lab.StartSwitch(detached))
	layers := slices.Concat([]string{"container-runtime"}, options.Layers)
	if options.Firewall != "" {
		layers = append(layers, options.Firewall)
	}
	files := []string{PeerFiles(t), kubernetesFiles(t)}
	for i, name := range nodeNames {
		keep(lab.Start(lab.Config{Name: name, Layers: layers, Files: files, Cgroup: true, Uplink: lab.SwitchPort(hub, i+1), Detached: detached}))
	}
	for name, addresses := range map[string][2]string{"client": {ClientIPv4, ClientIPv6}, "outsider": {lab.OutsiderIPv4, lab.OutsiderIPv6}} {
		config := lab.Config{Name: name, Layers: []string{"tools"}, Files: files[:1], Uplink: lab.Uplink{Far: hub, Bridge: "wan", Port: name}, Detached: detached}
		lab.Addresses(addresses[0]+"/24", addresses[1]+"/64")(&config)
		keep(lab.Start(config))
	}

	c := Attach(t, dir)
	c.Switch.Put(filepath.Join(files[0], "root", peer), peer)
	c.StartResolver()
	c.boot()
	if options.BeforeInstall != nil {
		options.BeforeInstall(c)
	}
	c.writeInventory(filepath.Join(dir, "inventory.yml"))
	c.install()
	return c
}

// Attach returns the cluster that is recorded in a folder.
func Attach(t testing.TB, dir string) *Cluster {
	t.Helper()
	c := &Cluster{t: t, dir: dir, home: new("")}
	text, err := os.ReadFile(filepath.Join(dir, "cluster.json"))
	require.NoError(t, err, "no cluster is up in %s", dir)
	require.NoError(t, json.Unmarshal(text, &c.Options))
	host := func(name string) *lab.Host {
		m, err := lab.Load(filepath.Join(dir, name+".host"))
		require.NoError(t, err)
		require.True(t, m.Alive(), "%s has ended: run lab down -dir %s", name, dir)
		return m.For(t)
	}
	for _, name := range nodeNames {
		c.Nodes = append(c.Nodes, host(name))
	}
	c.Switch, c.Client, c.Outsider = &lab.Switch{Host: host("switch")}, host("client"), host("outsider")
	return c
}

// For returns the same cluster, failing a subtest instead.
func (c *Cluster) For(t testing.TB) *Cluster {
	t.Helper()
	other := Attach(t, c.dir)
	other.Vars = c.Vars
	return other
}

// Down removes the hosts that are recorded in a folder.
func Down(dir string) error {
	records, err := filepath.Glob(filepath.Join(dir, "*.host"))
	for _, record := range records {
		m, loadErr := lab.Load(record)
		if loadErr == nil {
			loadErr = m.Stop()
			started.Delete(m.Dir)
		}
		err = errors.Join(err, loadErr, os.Remove(record))
	}
	return errors.Join(err, os.RemoveAll(filepath.Join(dir, "cluster.json")), os.RemoveAll(filepath.Join(dir, "inventory.yml")))
}

// onAll runs a script on the hosts at once, and returns what each printed.
func (c *Cluster) onAll(hosts []*lab.Host, script func(*lab.Host) string) []string {
	c.t.Helper()
	outs, errs := make([]string, len(hosts)), make([]error, len(hosts))
	var all sync.WaitGroup
	for i, h := range hosts {
		text := script(h)
		all.Go(func() { outs[i], errs[i] = h.Try(text) })
	}
	all.Wait()
	require.NoError(c.t, errors.Join(errs...))
	return outs
}
