//go:build full

package main_test

import (
	"testing"

	"kube_netprep/molecule/lab"
)

func TestKilledRunIsUndoneByAReset(t *testing.T) {
	for _, c := range crashCases[:2] {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			killAtEveryStep(t, c, func(*lab.Host, string) {})
		})
	}
}

// After a crash an operator may well go back to the earlier options, or on to others.
func TestKilledRunIsFollowedByOtherOptions(t *testing.T) {
	for i, next := range []lab.Args{crashSecond, crashFirst, crashFirst} {
		t.Run(crashCases[i].name, func(t *testing.T) {
			t.Parallel()
			killAtEveryStep(t, crashCases[i], func(h *lab.Host, _ string) { sequenceStep(t, h, next, h.Fingerprint()) })
		})
	}
}
