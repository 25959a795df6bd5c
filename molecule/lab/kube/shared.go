package kube

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// attachVariable names the folders of clusters from lab up, parted by colons, that Shared may use.
const attachVariable = "KUBE_NETPREP_CLUSTER"

// shared is this process's one shared cluster. One test has it at a time.
var shared struct {
	sync.Mutex
	kind, dir string
}

// Shared lends the test a cluster that the tests of its package share, whose TestMain must call Main. A test that
// asks for other options replaces that cluster, so keep tests of one kind together. The test undoes what it has
// changed. If the cluster does not work when the next one gets it, Mend is tried.
func Shared(t testing.TB, options Options) *Cluster {
	t.Helper()
	lab.NeedRoot(t)
	require.Nil(t, options.BeforeInstall, "a cluster with a hook cannot be shared")
	shared.Lock()
	t.Cleanup(shared.Unlock)

	options.Mode = cmp.Or(options.Mode, "nftables")
	kind, err := json.Marshal(options)
	require.NoError(t, err)
	for _, dir := range append(filepath.SplitList(os.Getenv(attachVariable)), shared.dir) {
		if recorded, _ := os.ReadFile(filepath.Join(dir, "cluster.json")); string(recorded) == string(kind) && (dir != shared.dir || shared.kind != "") {
			c := Attach(t, dir)
			if !c.MayBeBroken && len(c.Failures()) > 0 {
				c.Mend()
			}
			return c
		}
	}
	if os.Getenv(attachVariable) != "" {
		t.Logf("no cluster in %s has the options %s, so one is started", attachVariable, kind)
	}
	require.NoError(t, stopShared())
	shared.dir, err = os.MkdirTemp("", "kube_netprep-cluster-")
	require.NoError(t, err)
	c := Up(t, shared.dir, options, false)
	shared.kind = string(kind)
	return c
}

func stopShared() error {
	if shared.dir == "" {
		return nil
	}
	dir := shared.dir
	shared.kind, shared.dir = "", ""
	if err := Down(dir); err != nil {
		return err
	}
	return os.RemoveAll(dir)
}

// Main runs a package's tests and removes their shared cluster: func TestMain(m *testing.M) { os.Exit(kube.Main(m)) }.
func Main(m *testing.M) int {
	status := m.Run()
	if err := stopShared(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return status
}
