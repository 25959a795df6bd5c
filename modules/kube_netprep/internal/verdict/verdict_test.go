package verdict

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/node"
)

func TestAFindingIsWaivedWhenEachOfItsHostsWaivesIt(t *testing.T) {
	draft := Draft{Findings: []Finding{{Code: finding.NotTested}, {Code: finding.FlowBlocked, Hosts: []string{"a", "b"}}}}
	draft.Waivers = map[string][]node.Code{"a": {finding.FlowBlocked}, "b": {finding.TunnelBroken}}
	assert.False(t, Of(draft).OK)
	assert.Equal(t, finding.FlowBlocked, Of(draft).Findings[0].Code, "errors come first")

	draft.Waivers["b"] = draft.Waivers["a"]
	assert.True(t, Of(draft).OK)
	assert.Equal(t, node.Info, Of(draft).Findings[1].Severity)
}

func TestTheLastLineNamesWhatWasLeftOut(t *testing.T) {
	draft := Draft{Checks: []node.Check{{Name: "path/mtu", Outcome: node.Passed}}, Topics: map[string]string{"path/mtu": "the path MTU"}}
	assert.Empty(t, Of(draft).Untested)
	draft.Checks[0].Outcome, draft.InUse = node.Untested, true
	assert.Equal(t, "Not tested: the path MTU. Pods and Services were not tested: run the doctor.", Of(draft).Untested)
}
