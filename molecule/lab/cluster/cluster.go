// Package cluster lets the real Kubernetes judge a host: an API server on this machine's loopback,
// and kube-proxy, kubelet and kubeadm in a VM.
package cluster

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// patience is how long a program may take to start, on a busy machine or under emulation.
const patience = 10 * time.Minute

// Cluster is etcd and an API server that know one node and a few Services. Both end with the test.
type Cluster struct {
	t        testing.TB
	families []Family
	dir      string
	address  string
	token    string
}

// Start starts a cluster whose Services have the given families, the primary one first.
func Start(t testing.TB, families ...Family) *Cluster {
	t.Helper()
	c := &Cluster{t: t, families: families, dir: t.TempDir(), token: rand.Text()}
	c.writeCredentials()
	port := c.freePort()
	c.address = fmt.Sprintf("127.0.0.1:%d", port)
	etcd := fmt.Sprintf("http://127.0.0.1:%d", c.freePort())
	peer := fmt.Sprintf("http://127.0.0.1:%d", c.freePort())

	c.run("etcd", "--data-dir=etcd", "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)
	c.run("kube-apiserver", "--etcd-servers="+etcd, "--cert-dir=.", fmt.Sprintf("--secure-port=%d", port),
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--token-auth-file=tokens", "--authorization-mode=AlwaysAllow", "--service-account-issuer=lab",
		"--service-account-key-file=signing.key", "--service-account-signing-key-file=signing.key",
		"--service-cluster-ip-range="+IPv4.serviceRange+","+IPv6.serviceRange)
	require.EventuallyWithT(t, func(try *assert.CollectT) {
		assert.NoError(try, c.request(http.MethodGet, "/readyz", nil), c.read("kube-apiserver.log"))
	}, patience, 300*time.Millisecond)
	c.createObjects()
	return c
}

func (c *Cluster) freePort() int {
	port, err := lab.FreePort()
	require.NoError(c.t, err)
	return port
}

func (c *Cluster) writeCredentials() {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(c.t, err)
	der, err := x509.MarshalECPrivateKey(key)
	require.NoError(c.t, err)
	signing := pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})
	require.NoError(c.t, os.WriteFile(filepath.Join(c.dir, "signing.key"), signing, 0o600))
	require.NoError(c.t, os.WriteFile(filepath.Join(c.dir, "tokens"), []byte(c.token+",lab,lab\n"), 0o600))
}

func (c *Cluster) run(program string, args ...string) {
	log, err := os.Create(filepath.Join(c.dir, program+".log"))
	require.NoError(c.t, err)
	cmd := exec.Command(filepath.Join(lab.Tool(c.t, "control-plane"), program), args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = c.dir, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(c.t, cmd.Start())
	require.NoError(c.t, log.Close())
	c.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
}

// read returns a file of the control plane's, which is empty until that has written it.
func (c *Cluster) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(c.dir, name))
	return string(text)
}

func (c *Cluster) certificate() string { return c.read("apiserver.crt") }

func (c *Cluster) request(method, path string, body any) error {
	text, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request, err := http.NewRequest(method, "https://"+c.address+path, bytes.NewReader(text))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM([]byte(c.certificate()))
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted}, DisableKeepAlives: true}
	response, err := (&http.Client{Transport: transport, Timeout: time.Minute}).Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode >= http.StatusMultipleChoices {
		reason, _ := io.ReadAll(response.Body)
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, reason)
	}
	return nil
}
