//go:build full

package tests_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
	"kube_netprep/molecule/lab/kube"
)

// reader types the manual's commands into a shell, in a folder of their own.
type reader struct {
	controller
	dir   string
	typed map[string]bool
}

func commandsOn(t *testing.T, page string) []string {
	return strings.Split(strings.TrimSpace(strings.Join(examples(t, page, "sh"), "")), "\n")
}

// command returns the page's nth command, and counts it as run.
func (r reader) command(page string, n int) string {
	line := commandsOn(r.t, page)[n]
	r.typed[line] = true
	return line
}

func (r reader) types(page string, n int) lab.Outcome {
	r.t.Helper()
	return r.execute("/bin/sh", "-c", "cd "+lab.Quote(r.dir)+" && "+r.command(page, n))
}

// typesOn runs a command on a host, where the module is installed as the manual names it.
func (r reader) typesOn(h *lab.Host, page string, n int) (string, error) {
	h.InstallModule()
	return h.Try("ln -sf " + lab.ModulePath + " /usr/local/sbin/kube_netprep\n" + r.command(page, n))
}

func (r reader) saves(name, text string) { r.write(filepath.Join(r.dir, name), text) }

// logsInTo keeps the way to each host beside the inventory, so that the inventory can be the manual's own.
func (r reader) logsInTo(folder string, hosts ...*lab.Host) {
	for _, h := range hosts {
		text, err := json.Marshal(h.HostVars())
		require.NoError(r.t, err)
		r.saves(filepath.Join(folder, "host_vars", h.Name+".json"), string(text))
	}
}

// hasHosts saves the tutorial's inventory as it is at the end of that page, with a mode.
func (r reader) hasHosts(mode string) {
	parts := examples(r.t, "docs/tutorial.md", "yaml")
	r.saves("hosts.yml", strings.NewReplacer("  vars:\n", "  vars:\n"+parts[1], "nftables", mode).Replace(parts[0]))
}

func TestEveryCommandOfTheManualRunsAsPrinted(t *testing.T) {
	r := reader{controller: bare(t, oldest).withGo(), dir: checkout(t), typed: map[string]bool{}}
	r.types("docs/tutorial.md", 0).Succeeded()
	r.types("docs/tutorial.md", 1).Succeeded()
	r.types("README.md", 5).Succeeded()

	cluster := kube.Start(t, kube.Options{
		Firewall: kube.Firewalld, Mode: "iptables", Vars: lab.Args{"kube_netprep_cluster_clients": []string{"198.51.100.0/24"}}, BeforeInstall: r.prepares,
	})
	r.switches(cluster)
	r.diagnoses(cluster)
	r.keepsUp(cluster)
	r.removesANode(cluster)
	r.usesTheCommand(node(t, "alone"))
	r.usesKubespray(node(t, "worker"))

	pages, err := filepath.Glob(filepath.Join(repo, "docs/*.md"))
	require.NoError(t, err)
	for _, path := range append(pages, filepath.Join(repo, "README.md")) {
		page := strings.TrimPrefix(path, repo+"/")
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		// Those two pages are for contributors, and the README's first two commands run tests themselves.
		if !strings.Contains(string(text), "```sh\n") || slices.Contains([]string{"docs/development.md", "docs/testing.md"}, page) {
			continue
		}
		for _, line := range commandsOn(t, page) {
			assert.True(t, r.typed[line] || strings.HasPrefix(line, "make run ") || strings.HasPrefix(line, "make test "), "%s: nothing runs %s", page, line)
		}
	}
}

func (r reader) prepares(cluster *kube.Cluster) {
	r.logsInTo("", cluster.Nodes...)
	r.saves("hosts.yml", firstExample(r.t, "docs/tutorial.md"))
	r.types("docs/tutorial.md", 2).Failed("firewall_blocks")

	r.hasHosts("iptables")
	before := cluster.Nodes[1].Fingerprint()
	assert.Len(r.t, r.types("docs/tutorial.md", 3).Succeeded().Changes(), 3)
	assert.Equal(r.t, before, cluster.Nodes[1].Fingerprint())
	assert.Len(r.t, r.types("docs/tutorial.md", 4).Succeeded().Changes(), 3)
	requirePrinted(r.t, examples(r.t, "docs/tutorial.md", "text")[1], r.types("docs/tutorial.md", 5).Succeeded().Output)
	assert.Empty(r.t, r.types("README.md", 2).Succeeded().Changes())
}

func (r reader) switches(cluster *kube.Cluster) {
	r.hasHosts("nftables")
	samples := examples(r.t, "docs/switching-modes.md", "text")
	requirePrinted(r.t, samples[0], r.types("docs/switching-modes.md", 0).Succeeded().Output)
	assert.Equal(r.t, "iptables", cluster.ProxyMode(cluster.Nodes[1]))

	// How long a restart takes, and whether a call falls into it, differs from run to run.
	figures := regexp.MustCompile(`(?m)after [\d.]+ s, .*|^  No connection had to wait.\n`)
	output := figures.ReplaceAllString(r.types("README.md", 4).Succeeded().Output, "")
	for _, sample := range []string{samples[1], examples(r.t, "README.md", "text")[2]} {
		requirePrinted(r.t, figures.ReplaceAllString(sample, ""), output)
	}
	for _, h := range cluster.Nodes {
		assert.Equal(r.t, "nftables", cluster.ProxyMode(h))
	}
	cluster.Works()
}

func (r reader) diagnoses(cluster *kube.Cluster) {
	broken := cluster.Nodes[1]
	broken.Sh("ip route delete 10.244.0.0/24")
	require.NotEmpty(r.t, cluster.Broken())
	sample, output := examples(r.t, "README.md", "text")[1], r.types("README.md", 3).Failed().Output
	requirePrinted(r.t, sample, output)
	// How many checks fail depends on where the DNS pods run.
	counts := regexp.MustCompile(`\d+ passed and \d+ failed`)
	requirePrinted(r.t, counts.ReplaceAllString(examples(r.t, "docs/doctor.md", "text")[0], ""), counts.ReplaceAllString(output, ""))
	_, fix, _ := strings.Cut(sample, "On node2, run: ")
	broken.Sh(fix)
	cluster.Works()

	cluster.Apply(`{apiVersion: v1, kind: List, items: [
		{apiVersion: v1, kind: Namespace, metadata: {name: shop}},
		{apiVersion: v1, kind: ServiceAccount, metadata: {name: cart, namespace: shop}},
		{apiVersion: v1, kind: Service, metadata: {name: db, namespace: shop}, spec: {selector: {app: db}, ports: [{port: 5432}]}},
		{apiVersion: v1, kind: Pod, metadata: {name: cart-7d9c5, namespace: shop},
		  spec: {nodeName: node2, serviceAccountName: cart, containers: [{name: cart, image: "lab.test/shell:1"}]}},
		{apiVersion: v1, kind: Pod, metadata: {name: db, namespace: shop, labels: {app: db}},
		  spec: {nodeName: node1, serviceAccountName: cart, containers: [{name: db, image: "lab.test/shell:1", command: [busybox, httpd, -f, -p, "5432"]}]}}]}`)
	cluster.Kubectl("-n", "shop", "wait", "--for=condition=Ready", "pods", "--all", "--timeout=5m")
	assert.Regexp(r.t, `shop/cart-7d9c5.*db.shop:5432.* works`, r.types("docs/doctor.md", 1).Succeeded().Output)
	for _, n := range []int{2, 3} {
		_, err := r.typesOn(broken, "docs/doctor.md", n)
		assert.NoError(r.t, err)
	}
}

// keepsUp runs what an operator runs again on a cluster that is as it should be.
func (r reader) keepsUp(cluster *kube.Cluster) {
	r.saves("inventory", examples(r.t, "docs/fleets.md", "ini")[0])
	r.saves("group_vars/all.yml", examples(r.t, "docs/fleets.md", "yaml")[1])
	assert.Empty(r.t, r.types("docs/fleets.md", 0).Succeeded().Changes())
	r.types("docs/audit.md", 0).Succeeded()

	r.types("docs/recipes.md", 0).Succeeded()
	assert.Empty(r.t, r.types("docs/recipes.md", 1).Succeeded().Changes())
	assert.Contains(r.t, r.types("docs/recipes.md", 2).Succeeded().Output, "kube_proxy_mode")
	cluster.Works()
}

func (r reader) removesANode(cluster *kube.Cluster) {
	last, rest := cluster.Nodes[2], *cluster
	rest.Nodes = cluster.Nodes[:2]
	cluster.Nodes[0].Sh(r.command("docs/reset.md", 0))
	r.types("docs/reset.md", 1).Succeeded()
	assert.NotEmpty(r.t, r.types("docs/reset.md", 2).Succeeded().Changes())
	require.True(r.t, exists(last, "/sys/class/net/flannel.1"))
	r.types("docs/reset.md", 3).Succeeded()
	assert.False(r.t, exists(last, "/sys/class/net/flannel.1") || exists(last, bootFile))

	cluster.Kubectl("delete", "node", last.Name)
	rest.StartPlugin()
	r.saves("inventory", strings.Replace(examples(r.t, "docs/fleets.md", "ini")[0], "node3 ip="+last.IPv4()+"\n", "", 1))
	reachesKubelet := func() bool { return kube.On(last).Connects(cluster.Nodes[0].IPv4(), "10250", kube.Briefly) }
	require.True(r.t, reachesKubelet())
	r.types("docs/fleets.md", 1).Succeeded()
	assert.False(r.t, reachesKubelet())
	rest.Works()
}

func (r reader) usesTheCommand(h *lab.Host) {
	_, err := r.typesOn(h, "docs/command.md", 0)
	require.ErrorContains(r.t, err, "Would change")
	_, err = r.typesOn(h, "docs/command.md", 1)
	require.NoError(r.t, err)
	assert.Equal(r.t, "8192", h.Sh("sysctl -n net.core.somaxconn"))
}

func (r reader) usesKubespray(h *lab.Host) {
	r.dir = r.home
	r.inKubespray()
	r.logsInTo("inventory/mycluster", h)
	// A node cannot run kubespray's default mode, which is ipvs.
	r.saves("inventory/mycluster/hosts", "[kube_control_plane]\nworker\n[kube_node]\nworker\n[all:vars]\nkube_proxy_mode=iptables\n")
	assert.Equal(r.t, map[string]string{"worker": "changed"}, r.types("docs/kubespray.md", 0).Succeeded().Statuses(prepareTask))
}
