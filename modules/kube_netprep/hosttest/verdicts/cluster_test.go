package verdicts_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/netfiltertest"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/molecule/lab"
	"kube_netprep/molecule/lab/kube"
)

func TestMain(m *testing.M) { os.Exit(kube.Main(m)) }

func TestOnARealCluster(t *testing.T) {
	c := kube.Shared(t, kube.Options{Mode: "iptables"})
	worker := c.Nodes[1]
	args := lab.Args{
		"kube_version": "1.34.3", "kube_network_plugin": "flannel", "kube_pods_subnet": podSubnet, "node_roles": "worker",
		"cluster_nodes": lists.Map(c.Nodes, (*lab.Host).IPv4),
	}
	if *update {
		saved := worker.Sh("iptables-save | grep -E '^\\*|^COMMIT|KUBE-'")
		require.NoError(t, os.WriteFile("testdata/kube-proxy.rules", []byte(saved+"\n"), 0o644))
	}

	t.Run("a final REJECT", func(t *testing.T) {
		c, worker := c.For(t), worker.For(t)
		rulesBefore := worker.Sh("iptables-save -t filter")
		t.Cleanup(func() { worker.Sh(netfiltertest.Feed("iptables-restore", rulesBefore+"\n")); c.Works() })

		worker.Sh("iptables -A FORWARD -j REJECT")
		c.Works()
		harmless := worker.Check(args)
		assert.True(t, harmless.Ready, "%+v %+v", harmless.Findings, harmless.Actions)
		assert.Empty(t, harmless.Warnings)
		assert.Equal(t, "passed", harmless.Outcome("pods/forward/tcp"))

		// A host that has the rule before the install ends up so: kube-proxy puts its rules first, and flannel its own last.
		worker.Sh(`iptables -D FORWARD -j REJECT; iptables -I FORWARD $(iptables -L FORWARD --line-numbers | awk '/FLANNEL/ {print $1}') -j REJECT`)
		require.NotEmpty(t, c.Broken())
		broken := worker.Check(args)
		assert.False(t, broken.Ready)
		assert.Equal(t, "failed", broken.Outcome("pods/forward/tcp"))

		_, commands, _ := strings.Cut(broken.Finding("firewall_blocks").Fix, "run: ")
		worker.Sh(commands)
		c.Works()
		assert.True(t, worker.Check(args).Ready)
	})

	t.Run("a set of a newer nft", func(t *testing.T) {
		c, worker := c.For(t), worker.For(t)
		t.Cleanup(func() { worker.Sh("nft delete table inet site") })
		proxy := c.Kubectl("-n", "kube-system", "get", "pods", "-l", "k8s-app=kube-proxy", "--field-selector", "spec.nodeName="+worker.Name, "-o", "name")
		for declaration, crashes := range map[string]bool{
			"set s { type ipv4_addr; }": true, "map s { type ifname : verdict; }": true, "map s { type ipv4_addr . inet_service : ipv4_addr; }": true,
			"set s { type ipv4_addr . inet_service; }": false, "map s { typeof ip saddr : verdict; }": false,
			"set s { typeof ip saddr; }": false, "chain c { tcp dport { 22, 80 } accept; }": false,
		} {
			worker.Sh("nft 'table inet site; delete table inet site; table inet site { " + declaration + "; }'")
			listed := c.Kubectl("-n", "kube-system", "exec", proxy, "--", "sh", "-c", "{ nft --json list sets && nft --json list maps; } >/dev/null 2>&1; echo $?")
			assert.Equal(t, crashes, listed != "0", "%s: kube-proxy's nft ends with %s", declaration, listed)
			found := worker.Check(args.With(lab.Args{"kube_proxy_mode": "nftables"})).Finding("nft_incompatible")
			assert.Equal(t, crashes, found.Blocks, declaration)
			assert.Equal(t, crashes, found != lab.Finding{}, declaration)
			assert.Zero(t, worker.Check(args).Finding("nft_incompatible"), "iptables mode runs no nft")
		}
	})
}
