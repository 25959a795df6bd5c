package kmod

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/modules/kube_netprep/internal/node"
)

func TestEachModuleOfABatchGetsItsOwnComplaint(t *testing.T) {
	const (
		rejected = "modprobe: ERROR: could not insert 'ip_vs': Key was rejected by service"
		broken   = "modprobe: ERROR: could not insert 'ip_vs_rr': Exec format error"
	)
	assert.Equal(t, node.Failure{Reason: rejected, Denied: true}, explain("ip_vs", rejected+"\n"+broken+"\n"))
	assert.Equal(t, node.Failure{Reason: broken}, explain("ip_vs_rr", rejected+"\n"+broken+"\n"))
	assert.Equal(t, node.Failure{Reason: "modprobe reported success and did not load it"}, explain("veth", ""))
}
