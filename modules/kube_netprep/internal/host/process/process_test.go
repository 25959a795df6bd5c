package process

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/modules/kube_netprep/internal/host/fixture"
)

func TestKernelThreadsAreNotLookedAt(t *testing.T) {
	host := fixture.Files{"/proc/1/comm": "", "/proc/10/comm": "", "/proc/3/comm": "", "/proc/uptime": "", "/proc/2/task/2/children": "3 "}
	assert.Equal(t, []int{1, 2, 10}, userPIDs(fixture.Root(t, host, fixture.Files{"/proc/2/comm": "kthreadd\n"})))
	assert.Equal(t, []int{1, 2, 3, 10}, userPIDs(fixture.Root(t, host, fixture.Files{"/proc/2/comm": "sh\n"})))
}
