package system

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/molecule/lab"
)

// startAs runs an idle program under a name, until the test ends. The prepare functions may change how.
func startAs(t *testing.T, name string, prepare ...func(*exec.Cmd)) *os.Process {
	t.Helper()
	program := t.TempDir() + "/" + name
	require.NoError(t, os.Symlink("/usr/bin/sleep", program))
	cmd := exec.Command(program, "600")
	for _, change := range prepare {
		change(cmd)
	}
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	require.Eventually(t, func() bool { return thisHost.Text(procFile(cmd.Process.Pid, "cmdline")) == program+"\x00600\x00" }, 10*time.Second, time.Millisecond)
	return cmd.Process
}

func listen(t *testing.T, network, address string) net.Listener {
	t.Helper()
	socket, err := net.Listen(network, address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	return socket
}

// holding gives a program a copy of the sockets.
func holding(t *testing.T, sockets ...net.Listener) func(*exec.Cmd) {
	return func(cmd *exec.Cmd) {
		for _, socket := range sockets {
			file, err := socket.(*net.TCPListener).File()
			require.NoError(t, err)
			t.Cleanup(func() { _ = file.Close() })
			cmd.ExtraFiles = append(cmd.ExtraFiles, file)
		}
	}
}

// serveMode answers as kube-proxy does, and counts the requests.
func serveMode(t *testing.T, socket net.Listener, status int, body string) *atomic.Int32 {
	var requests atomic.Int32
	// Passing a socket to a program left it blocking, and then it could not be closed while it accepts.
	raw, err := socket.(*net.TCPListener).SyscallConn()
	require.NoError(t, err)
	require.NoError(t, raw.Control(func(fd uintptr) { require.NoError(t, syscall.SetNonblock(int(fd), true)) }))
	server := &httptest.Server{Listener: socket, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		assert.Equal(t, "/proxyMode", r.URL.Path)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	})}}
	server.Start()
	t.Cleanup(server.Close)
	return &requests
}

func kubernetes() node.Kubernetes {
	k, _ := Running()
	return k
}

func asUser[T any](t *testing.T, observe func() T) T {
	t.Helper()
	require.NoError(t, syscall.Setresuid(1000, 1000, 0))
	defer func() { require.NoError(t, syscall.Setresuid(0, 0, 0)) }()
	return observe()
}

func TestProcesses(t *testing.T) {
	t.Parallel()
	if !lab.InNode(t) {
		return
	}
	startAs(t, "kubelet-helper")
	startAs(t, "kubelet", func(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET} })
	zombie := startAs(t, "kube-proxy")
	require.NoError(t, zombie.Kill())
	require.Eventually(t, func() bool { return slices.Contains([]byte(thisHost.Text(procFile(zombie.Pid, "stat"))), 'Z') }, 10*time.Second, time.Millisecond)
	assert.Equal(t, node.Kubernetes{}, kubernetes())

	var want []node.Process
	for program, name := range map[string]string{
		"kubelet": "kubelet", "kube-proxy": "kube-proxy", "k3s-server": "k3s", "k3s-agent": "k3s", "rke2": "rke2", "kubelite": "kubelite",
	} {
		want = append(want, node.Process{PID: startAs(t, program).Pid, Name: name})
	}
	assert.Equal(t, node.Kubernetes{Processes: want}, kubernetes())
	assert.Equal(t, want, asUser(t, kubernetes).Processes)
}

func TestKernelThreadsAreNotLookedAt(t *testing.T) {
	host := files{"/proc/1/comm": "", "/proc/10/comm": "", "/proc/3/comm": "", "/proc/uptime": "", "/proc/2/task/2/children": "3 "}
	assert.Equal(t, []int{1, 2, 10}, fixture(t, host, files{"/proc/2/comm": "kthreadd\n"}).userPIDs())
	assert.Equal(t, []int{1, 2, 3, 10}, fixture(t, host, files{"/proc/2/comm": "sh\n"}).userPIDs())
}

func TestProxyMode(t *testing.T) {
	t.Parallel()
	if !lab.InNode(t) {
		return
	}
	t.Run("is asked only on a node in use", func(t *testing.T) {
		requests := serveMode(t, listen(t, "tcp", "127.0.0.1:10249"), http.StatusOK, "nftables")
		assert.Empty(t, kubernetes().ProxyMode)
		assert.Zero(t, requests.Load())
		startAs(t, "k3s-server")
		assert.Equal(t, node.NFTables, kubernetes().ProxyMode)
	})
	for status, body := range map[int]string{http.StatusOK: "userspace", http.StatusNotFound: "ipvs"} {
		t.Run("is not "+body+" with "+strconv.Itoa(status), func(t *testing.T) {
			startAs(t, "kube-proxy")
			serveMode(t, listen(t, "tcp", "127.0.0.1:10249"), status, body)
			assert.Empty(t, kubernetes().ProxyMode)
		})
	}
	for _, address := range []string{"127.0.0.7:10249", "[::1]:10249", ":19000", "0.0.0.0:9000"} {
		t.Run("moved to "+address, func(t *testing.T) {
			health, metrics := listen(t, "tcp", ":10256"), listen(t, "tcp", address)
			startAs(t, "kube-proxy", holding(t, health, metrics))
			serveMode(t, health, http.StatusNotFound, "404 page not found")
			serveMode(t, metrics, http.StatusOK, "ipvs")
			bystander := serveMode(t, listen(t, "tcp", "127.0.0.1:10248"), http.StatusOK, "iptables")
			assert.Equal(t, node.IPVS, kubernetes().ProxyMode)
			assert.Zero(t, bystander.Load())
		})
	}
	t.Run("does not wait for a kube-proxy that hangs", func(t *testing.T) {
		var sockets []net.Listener
		for port := range 20 {
			sockets = append(sockets, listen(t, "tcp", "127.0.0.1:"+strconv.Itoa(metricsPort-port)))
		}
		startAs(t, "kube-proxy", holding(t, sockets...))
		start := time.Now()
		assert.Empty(t, kubernetes().ProxyMode)
		assert.Less(t, time.Since(start), 3*answerTimeout)
	})
}

func TestKubeletPort(t *testing.T) {
	t.Parallel()
	if !lab.InNode(t) {
		return
	}
	for _, c := range []struct{ network, address, program, name string }{
		{"tcp", ":10250", "kubelet", "kubelet"},
		{"tcp4", "0.0.0.0:10250", "k3s-agent", "k3s"},
		{"tcp4", "127.0.0.5:10250", "nginx", "nginx"},
		{"tcp6", "[::1]:10250", "nginx", "nginx"},
	} {
		t.Run(c.program+" on "+c.address, func(t *testing.T) {
			for range 50 {
				listen(t, c.network, ":0")
			}
			startAs(t, "kubelet")
			assert.Nil(t, kubernetes().KubeletPort)
			owner := startAs(t, c.program, holding(t, listen(t, c.network, c.address)))
			assert.Equal(t, &node.Process{PID: owner.Pid, Name: c.name}, kubernetes().KubeletPort)
		})
	}
	t.Run("an owner that cannot be seen", func(t *testing.T) {
		// A process can always see its own sockets, so the copies here must be closed, as they are when a subtest ends.
		t.Run("start", func(inner *testing.T) { startAs(t, "kubelet", holding(inner, listen(inner, "tcp", ":10250"))) })
		assert.Equal(t, &node.Process{}, asUser(t, kubernetes).KubeletPort)
	})
	t.Run("a connection that outlived its listener", func(t *testing.T) {
		socket := listen(t, "tcp", "127.0.0.1:10250")
		client, err := net.Dial("tcp", "127.0.0.1:10250")
		require.NoError(t, err)
		server, err := socket.Accept()
		require.NoError(t, err)
		require.NoError(t, socket.Close())
		assert.Nil(t, kubernetes().KubeletPort)
		assert.Nil(t, thisHost.portOwner(kubeletPort, nil))
		require.NoError(t, client.Close())
		require.NoError(t, server.Close())
	})
	t.Run("looking never keeps kubelet from starting", func(t *testing.T) {
		done := make(chan struct{})
		go func() {
			defer close(done)
			for range 20_000 {
				surelyFree(kubeletPort)
			}
		}()
		defer func() { <-done }()
		for range 500 {
			require.NoError(t, listen(t, "tcp", ":10250").Close())
		}
	})
}
