//go:build vm

package vmtest

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/live"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/verdict"
	"kube_netprep/molecule/lab"
	"kube_netprep/molecule/lab/cluster"
)

func TestTheDoctorReadsIPVSAndFindsFullTables(t *testing.T) {
	t.Parallel()
	h := lab.VM(t, lab.With("tools"))
	prepared := h.MustApply(clusterArgs("ipvs", dualStack[:1]))
	cluster.Start(t, cluster.IPv4).Join(h).StartProxy(prepared.KubeProxyConfig)
	h.Sh("cp /usr/bin/sleep /run/kubelet; /run/kubelet 3600 </dev/null >/dev/null 2>&1 &")
	consult := func() (d live.Diagnosis) {
		out, _ := h.Command(lab.ModulePath, "--doctor", "--json").Output()
		require.NoError(t, json.Unmarshal(out, &d), string(out))
		t.Log(d.Findings, d.Tested)
		return d
	}
	only := func(d live.Diagnosis, code node.Code) verdict.Finding {
		var found []verdict.Finding
		for _, f := range d.Findings {
			if f.Code == code {
				found = append(found, f)
			}
		}
		require.Len(t, found, 1, d.Findings)
		return found[0]
	}
	mend := func(f verdict.Finding) { h.Sh(f.Fix[strings.Index(f.Fix, "run: ")+len("run: "):]) }

	modules := loadedModules(h)
	healthy := consult()
	assert.Equal(t, "ipvs", healthy.Judged.Mode)
	assert.NotZero(t, healthy.Judged.ServicePorts)
	assert.Equal(t, modules, loadedModules(h))
	assert.Contains(t, healthy.Checks, node.Check{Name: "services/rules", Outcome: node.Passed, Reason: "it passed on 1 node"})

	// One session stays open, since no new one gets through while a table is full.
	fill := func(script string) (d live.Diagnosis) {
		out := h.Sh(script + "\n" + lab.ModulePath + " --doctor --json || true")
		require.NoError(t, json.Unmarshal([]byte(out), &d), out)
		return d
	}
	full := only(fill(`for n in $(seq 1024); do echo "-I -p tcp -s 10.9.9.9 -d 10.9.9.8 --sport $n --dport 80 --state ESTABLISHED -u SEEN_REPLY,ASSURED -t 600"; done | conntrack -R - 2>/dev/null
		sysctl -qw net.netfilter.nf_conntrack_max=1024`), finding.TableFull)
	assert.Equal(t, node.Error, full.Severity)
	assert.Contains(t, full.Message, "the conntrack table")
	mend(full)

	full = only(fill(`sysctl -qw net.ipv4.neigh.default.gc_thresh3=128 net.ipv4.neigh.default.gc_thresh2=128 net.ipv4.neigh.cni0.retrans_time_ms=60000
		bash -c 'for n in $(seq 20 220); do echo >/dev/udp/10.244.0.$n/9; done 2>/dev/null || true'`), finding.TableFull)
	assert.Equal(t, node.Error, full.Severity)
	assert.Contains(t, full.Message, "the ARP table")
	mend(full)
	assert.Equal(t, healthy.Findings, consult().Findings)
}
