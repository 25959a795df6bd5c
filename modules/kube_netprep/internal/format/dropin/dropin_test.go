package dropin_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/format/dropin"
	"kube_netprep/modules/kube_netprep/internal/host/state"
	"kube_netprep/modules/kube_netprep/internal/node"
)

var (
	modules = node.OwnedList{
		{Kind: node.KindModule, Name: "nf_tables", NeededBy: []string{"kube-proxy", "calico"}},
		{Kind: node.KindModule, Name: "xt_CT", NeededBy: []string{"cilium"}},
	}
	sysctls = []dropin.Sysctl{
		{Name: "net.ipv4.ip_forward", Alias: "net.ipv4.conf.all.forwarding", Value: "1", NeededBy: []string{"kubernetes"}},
		{Name: "net.ipv4.tcp_rmem", Value: "4096 8192 16384", NeededBy: []string{"additional_sysctl"}},
	}
)

func TestRecoverReadsWhatWasWritten(t *testing.T) {
	recovered := dropin.Recover(dropin.Modules(modules), dropin.Sysctls(sysctls))
	assert.Equal(t, modules, recovered.Owned.Of(node.KindModule))
	assert.Equal(t, node.OwnedList{
		{Kind: node.KindSysctl, Name: "net.ipv4.ip_forward", Value: "1", NeededBy: []string{"kubernetes"}},
		{Kind: node.KindSysctl, Name: "net.ipv4.tcp_rmem", Value: "4096 8192 16384", NeededBy: []string{"additional_sysctl"}},
	}, recovered.Owned.Of(node.KindSysctl))
}

func TestRecoverTakesNothingFromAFileOfSomebodyElses(t *testing.T) {
	assert.Equal(t, node.Record{Version: node.RecordVersion}, dropin.Recover("overlay\n", "vm.swappiness = 1\n"))
}

func FuzzRecover(f *testing.F) {
	f.Add(dropin.Modules(modules), dropin.Sysctls(sysctls))
	f.Add(dropin.Modules(nil)+"a b\n--force\n", dropin.Sysctls(nil)+"../x = 1\nvm.a=\n# needed by \n")
	f.Fuzz(func(t *testing.T, modulesFile, sysctlFile string) {
		// What is recovered gets recorded, and must not make the state file unreadable.
		content, err := state.Encode(dropin.Recover(modulesFile, sysctlFile))
		require.NoError(t, err)
		_, err = state.Decode([]byte(content))
		require.NoError(t, err)
	})
}
