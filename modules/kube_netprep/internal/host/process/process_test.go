package process

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/modules/kube_netprep/internal/host/fixture"
	"kube_netprep/modules/kube_netprep/internal/node"
)

func TestKernelThreadsAreNotLookedAt(t *testing.T) {
	host := fixture.Files{"/proc/1/comm": "", "/proc/10/comm": "", "/proc/3/comm": "", "/proc/uptime": "", "/proc/2/task/2/children": "3 "}
	assert.Equal(t, []int{1, 2, 10}, userPIDs(fixture.Root(t, host, fixture.Files{"/proc/2/comm": "kthreadd\n"})))
	assert.Equal(t, []int{1, 2, 3, 10}, userPIDs(fixture.Root(t, host, fixture.Files{"/proc/2/comm": "sh\n"})))
}

func TestASocketBelongsToTheServerAndNotToAProcessWithACopy(t *testing.T) {
	holder := func(pid, parent int, name string) fixture.Files {
		return fixture.Files{
			procFile(pid, "comm"):   name + "\n",
			procFile(pid, "status"): fmt.Sprintf("Name:\t%s\nPid:\t%d\nPPid:\t%d\n", name, pid, parent),
			procFile(pid, "fd/3"):   "-> socket:[77]",
		}
	}
	shell := fixture.Files{"/proc/20/comm": "bash\n", "/proc/20/fd/3": "-> socket:[78]"}
	for name, processes := range map[string][]fixture.Files{
		"alone":                            {holder(50, 20, "relay")},
		"with a child and a grandchild":    {holder(50, 20, "relay"), holder(60, 50, "sh"), holder(70, 60, "echo")},
		"with a child that has a low id":   {holder(50, 20, "relay"), holder(30, 50, "echo")},
		"with a child that has just ended": {holder(50, 20, "relay"), {"/proc/60/fd/3": "-> socket:[77]"}},
		"started by systemd":               {holder(1, 0, "systemd"), holder(50, 1, "relay"), holder(60, 50, "echo")},
	} {
		assert.Equal(t, node.Process{PID: 50, Name: "relay"}, owner(fixture.Root(t, append(processes, shell)...), Listener{Inode: "77"}, nil), name)
	}
	waiting := fixture.Root(t, holder(1, 0, "systemd"))
	assert.Equal(t, node.Process{PID: 1, Name: "systemd"}, owner(waiting, Listener{Inode: "77"}, nil))
}
