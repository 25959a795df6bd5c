package compat

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// The machine outside a node is another node, with 192.0.2.1, and a stranger, with 203.0.113.7.
var managed = lab.Args{
	"kube_network_plugin": "flannel", "kube_proxy_mode": "nftables", "kube_pods_subnet": "10.244.0.0/16", "network_tunnels": "vxlan",
	"manage_firewall": true, "cluster_nodes": "192.0.2.1,192.0.2.10,192.0.2.65/26", "cluster_clients": "198.51.100.0/24",
}

var firewalls = map[string]func(*lab.Host){
	"firewalld": (*lab.Host).StartFirewalld,
	"ufw":       func(h *lab.Host) { h.Sh("systemctl disable firewalld 2>/dev/null; ufw --force enable") },
}

const ourTraces = `{ grep -rlE 'kube_netprep|comment=6b7562655f' /etc; find /etc/firewalld /var/lib -path '*kube_netprep*' -type f; } 2>/dev/null | sort -u`

func recordFirewall(t *testing.T, name string) {
	h := lab.Node(t, lab.With("firewalld", "tools", "ufw"))
	firewalls[name](h)
	h.MustApply(managed)
	files := map[string]string{}
	for path := range strings.FieldsSeq(h.Sh(ourTraces)) {
		files[path] = h.ReadFile(path)
	}
	text, err := json.MarshalIndent(files, "", "  ")
	require.NoError(t, err)
	save(t, "firewall-"+name+".json", string(text)+"\n")
}

func TestAFirewallOfAnEarlierReleaseStaysAsOpenAndAsShut(t *testing.T) {
	for name, start := range firewalls {
		if *record != "" {
			recordFirewall(t, name)
			continue
		}
		// Release 0.1.0 managed no firewall.
		for _, release := range releases(t)[1:] {
			t.Run(filepath.Base(release)+" "+name, func(t *testing.T) {
				t.Parallel()
				var files map[string]string
				require.NoError(t, json.Unmarshal([]byte(read(t, release, "firewall-"+name+".json")), &files))
				h := lab.Node(t, lab.With("firewalld", "tools", "ufw"))
				for path, content := range files {
					h.WriteFile(path, content)
				}
				start(h)
				outside := h.Outside()
				outside.Sh("ip address add 203.0.113.7/32 dev lo")
				h.Sh("cp /usr/bin/socat /tmp/kube-apiserver; /tmp/kube-apiserver TCP-LISTEN:6443,fork,reuseaddr /dev/null >/dev/null 2>&1 </dev/null & echo $! >/run/server\n" +
					lab.Until("ss -Hltn sport 6443 | grep -q ."))
				expectOnlyTheNode := func() {
					t.Helper()
					outside.Sh("socat -u /dev/null TCP:192.0.2.10:6443,connect-timeout=30")
					_, err := outside.Try("socat -u /dev/null TCP:192.0.2.10:6443,bind=203.0.113.7,connect-timeout=1")
					assert.Error(t, err)
				}
				expectOnlyTheNode()

				for _, args := range []lab.Args{{}, {"remove_stale": true}} {
					result := h.MustApply(args)
					assert.True(t, result.Ready)
					assert.Empty(t, result.Warnings)
					assert.NotRegexp(t, `(?m)^\s*set `, h.Sh("nft list sets"))
					assert.False(t, h.MustApply(args).Changed)
					expectOnlyTheNode()
				}
				h.MustApply(lab.Args{"state": "absent", "force": true})
				assert.Empty(t, h.Sh(ourTraces))
			})
		}
	}
}
