package kubernetes

import (
	"fmt"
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

	"kube_netprep/modules/kube_netprep/internal/host/fixture"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/host/process"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/molecule/lab"
)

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
	return Observe(process.Find(hostfs.Host, Programs...))
}

func TestProcesses(t *testing.T) {
	t.Parallel()
	if !lab.InNode(t) {
		return
	}
	fixture.StartAs(t, "kubelet-helper")
	fixture.StartAs(t, "kubelet", func(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET} })
	zombie := fixture.StartAs(t, "kube-proxy")
	require.NoError(t, zombie.Kill())
	require.Eventually(t, func() bool {
		return slices.Contains([]byte(hostfs.Host.Text(fmt.Sprintf("/proc/%d/stat", zombie.Pid))), 'Z')
	}, 10*time.Second, time.Millisecond)
	assert.Equal(t, node.Kubernetes{}, kubernetes())

	var want []node.Process
	for program, name := range map[string]string{
		"kubelet": "kubelet", "kube-proxy": "kube-proxy", "k3s-server": "k3s", "k3s-agent": "k3s", "rke2": "rke2", "kubelite": "kubelite",
	} {
		want = append(want, node.Process{PID: fixture.StartAs(t, program).Pid, Name: name})
	}
	assert.Equal(t, node.Kubernetes{Processes: want}, kubernetes())
	assert.Equal(t, want, fixture.AsUser(t, kubernetes).Processes)
}

func TestProxyMode(t *testing.T) {
	t.Parallel()
	if !lab.InNode(t) {
		return
	}
	t.Run("is asked only on a node in use", func(t *testing.T) {
		requests := serveMode(t, fixture.Listen(t, "tcp", "127.0.0.1:10249"), http.StatusOK, "nftables")
		assert.Empty(t, kubernetes().ProxyMode)
		assert.Zero(t, requests.Load())
		fixture.StartAs(t, "k3s-server")
		assert.Equal(t, node.NFTables, kubernetes().ProxyMode)
	})
	for status, body := range map[int]string{http.StatusOK: "userspace", http.StatusNotFound: "ipvs"} {
		t.Run("is not "+body+" with "+strconv.Itoa(status), func(t *testing.T) {
			fixture.StartAs(t, "kube-proxy")
			serveMode(t, fixture.Listen(t, "tcp", "127.0.0.1:10249"), status, body)
			assert.Empty(t, kubernetes().ProxyMode)
		})
	}
	for _, address := range []string{"127.0.0.7:10249", "[::1]:10249", ":19000", "0.0.0.0:9000"} {
		t.Run("moved to "+address, func(t *testing.T) {
			health, metrics := fixture.Listen(t, "tcp", ":10256"), fixture.Listen(t, "tcp", address)
			fixture.StartAs(t, "kube-proxy", holding(t, health, metrics))
			serveMode(t, health, http.StatusNotFound, "404 page not found")
			serveMode(t, metrics, http.StatusOK, "ipvs")
			bystander := serveMode(t, fixture.Listen(t, "tcp", "127.0.0.1:10248"), http.StatusOK, "iptables")
			assert.Equal(t, node.IPVS, kubernetes().ProxyMode)
			assert.Zero(t, bystander.Load())
		})
	}
	t.Run("moved inside k3s, whose other servers are left alone", func(t *testing.T) {
		api, metrics := fixture.Listen(t, "tcp", ":10248"), fixture.Listen(t, "tcp", "127.0.0.7:10249")
		fixture.StartAs(t, "k3s-server", holding(t, api, metrics))
		others := serveMode(t, api, http.StatusOK, "iptables")
		serveMode(t, metrics, http.StatusOK, "ipvs")
		assert.Equal(t, node.IPVS, kubernetes().ProxyMode)
		assert.Zero(t, others.Load())
	})
	t.Run("gives up on a kube-proxy that hangs", func(t *testing.T) {
		var sockets []net.Listener
		for port := range 20 {
			sockets = append(sockets, fixture.Listen(t, "tcp", "127.0.0.1:"+strconv.Itoa(metricsPort-port)))
		}
		fixture.StartAs(t, "kube-proxy", holding(t, sockets...))
		assert.Empty(t, kubernetes().ProxyMode)
	})
}

func TestKubeletPort(t *testing.T) {
	t.Parallel()
	if !lab.InNode(t) {
		return
	}
	// This process opens each socket for its child and keeps a copy, as systemd does. Any other such parent would be the owner.
	require.NoError(t, os.WriteFile("/proc/self/comm", []byte("systemd"), 0))
	for _, c := range []struct{ network, address, program, name string }{
		{"tcp", ":10250", "kubelet", "kubelet"},
		{"tcp4", "0.0.0.0:10250", "k3s-agent", "k3s"},
		{"tcp4", "127.0.0.5:10250", "nginx", "nginx"},
		{"tcp6", "[::1]:10250", "nginx", "nginx"},
	} {
		t.Run(c.program+" on "+c.address, func(t *testing.T) {
			for range 50 {
				fixture.Listen(t, c.network, ":0")
			}
			fixture.StartAs(t, "kubelet")
			assert.Nil(t, kubernetes().KubeletPort)
			owner := fixture.StartAs(t, c.program, holding(t, fixture.Listen(t, c.network, c.address)))
			assert.Equal(t, &node.Process{PID: owner.Pid, Name: c.name}, kubernetes().KubeletPort)
		})
	}
	t.Run("an owner that cannot be seen", func(t *testing.T) {
		// A process can always see its own sockets, so the copies here must be closed, as they are when a subtest ends.
		t.Run("start", func(inner *testing.T) {
			fixture.StartAs(t, "kubelet", holding(inner, fixture.Listen(inner, "tcp", ":10250")))
		})
		assert.Equal(t, &node.Process{}, fixture.AsUser(t, kubernetes).KubeletPort)
	})
	t.Run("a connection that outlived its listener", func(t *testing.T) {
		socket := fixture.Listen(t, "tcp", "127.0.0.1:10250")
		client, err := net.Dial("tcp", "127.0.0.1:10250")
		require.NoError(t, err)
		server, err := socket.Accept()
		require.NoError(t, err)
		require.NoError(t, socket.Close())
		assert.Nil(t, kubernetes().KubeletPort)
		assert.Nil(t, process.PortOwner(hostfs.Host, kubeletPort, nil))
		require.NoError(t, client.Close())
		require.NoError(t, server.Close())
	})
	t.Run("looking never keeps kubelet from starting", func(t *testing.T) {
		done := make(chan struct{})
		go func() {
			defer close(done)
			for range 20_000 {
				process.SurelyFree(kubeletPort)
			}
		}()
		defer func() { <-done }()
		for range 500 {
			require.NoError(t, fixture.Listen(t, "tcp", ":10250").Close())
		}
	})
}
