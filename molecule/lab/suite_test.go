//go:build full

package lab_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/molecule/lab"
)

func TestNodeOfAnotherSuite(t *testing.T) {
	h := lab.Node(t, lab.Suite("bullseye"))
	assert.Contains(t, h.ReadFile("/etc/os-release"), "VERSION_CODENAME=bullseye")
	checkFingerprint(t, h)
	checkReboot(t, h)
}
