package peer

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/host/fixture"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/probe/peer/wire"
	"kube_netprep/modules/kube_netprep/internal/probe/peer/witness"
	"kube_netprep/modules/kube_netprep/internal/spec"
	"kube_netprep/molecule/lab"
)

const testSecret wire.Secret = "the secret of this run"

// startResponder is host number 1, at the node's own address. It offers 10250/tcp, 7946/udp and the NodePorts.
func startResponder(t *testing.T, inUse bool) (*responder, Host) {
	nodePorts := node.Ports{{First: 30000, Last: 32767}}
	in := Input{Addresses: []netip.Addr{netip.MustParseAddr(lab.NodeIPv4)}, InUse: inUse, NodePorts: nodePorts, Flows: []node.Flow{
		{Protocol: node.TCP, Ports: node.Ports{{First: 10250, Last: 10250}}, From: node.FromNodes},
		{Protocol: node.UDP, Ports: node.Ports{{First: 7946, Last: 7946}}, From: node.FromNodes},
		{Protocol: node.TCP, Ports: nodePorts, From: node.FromClients},
	}, Tunnels: []node.Tunnel{{Kind: "vxlan", Protocol: node.UDP, Port: 8472}, {Kind: "geneve", Protocol: node.UDP, Port: 6081}}, Loaded: []string{"vxlan"}}
	host, err := describe(in)
	require.NoError(t, err)
	r := newResponder(launch{Visit: Visit{Secret: testSecret, Number: 1, Timeout: 20}, Input: in}, nil)
	require.NoError(t, r.open(&host))
	t.Cleanup(func() { r.take(Visit{Step: "quit"}) })
	return r, host
}

// say returns what comes back for a message, within the limit.
func say(t *testing.T, network, port string, message []byte, limit time.Duration) []byte {
	conn, err := net.Dial(network, lab.NodeIPv4+":"+port)
	require.NoError(t, err)
	defer func() { _ = conn.Close() }()
	require.NoError(t, conn.SetDeadline(time.Now().Add(limit)))
	_, err = conn.Write(message)
	require.NoError(t, err)
	answer := make([]byte, wire.Size)
	n, err := io.ReadFull(conn, answer)
	// The kernel refuses a UDP port that nobody has bound, and the responder answers all the same.
	if errors.Is(err, syscall.ECONNREFUSED) {
		n, _ = io.ReadFull(conn, answer)
	}
	return answer[:n]
}

func TestAResponderAnswersOnlyThoseWhoShowTheSecret(t *testing.T) {
	if !lab.InNode(t) {
		return
	}
	startResponder(t, false)
	ask := wire.Message{Kind: wire.Ask, From: 2, To: 1, ID: 7}
	for network, port := range map[string]string{"tcp": "10250", "udp": "7946"} {
		assert.Equal(t, testSecret.Seal(ask.Reply()), say(t, network, port, testSecret.Seal(ask), lab.Patience), network)
		for _, message := range [][]byte{
			wire.Secret("another run's").Seal(ask),
			testSecret.Seal(wire.Message{Kind: wire.Ask, From: 2, To: 3}),
			[]byte("GET /healthz HTTP/1.1\r\nHost: node\r\n\r\n"),
		} {
			assert.Empty(t, say(t, network, port, message, 300*time.Millisecond), "%s %q", network, message)
		}
	}
}

func TestAResponderServesABoundedNumberOfConnections(t *testing.T) {
	if !lab.InNode(t) {
		return
	}
	startResponder(t, false)
	before := runtime.NumGoroutine()
	var idle []net.Conn
	for range 3 * maxServed {
		conn, err := net.Dial("tcp", lab.NodeIPv4+":10250")
		require.NoError(t, err)
		idle = append(idle, conn)
	}
	require.Eventually(t, func() bool { return runtime.NumGoroutine() >= before+maxServed }, lab.Patience, 10*time.Millisecond)
	assert.Never(t, func() bool { return runtime.NumGoroutine() > before+maxServed+5 }, 300*time.Millisecond, 10*time.Millisecond)
	for _, conn := range idle {
		require.NoError(t, conn.Close())
	}
	assert.NotEmpty(t, say(t, "tcp", "10250", testSecret.Seal(wire.Message{Kind: wire.Ask, To: 1}), lab.Patience))
}

func TestOnANodeInUseAResponderBindsNoPort(t *testing.T) {
	if !lab.InNode(t) {
		return
	}
	_, host := startResponder(t, true)
	for _, port := range []string{":10250", ":30000", ":32767"} {
		listener, err := net.Listen("tcp", port)
		require.NoError(t, err)
		require.NoError(t, listener.Close())
	}
	for _, port := range []string{":7946", ":8472", ":6081"} {
		conn, err := net.ListenPacket("udp", port)
		require.NoError(t, err)
		require.NoError(t, conn.Close())
	}
	assert.NotEmpty(t, say(t, "udp", "7946", testSecret.Seal(wire.Message{Kind: wire.Ask, To: 1}), lab.Patience))

	var untested []string
	for _, gap := range host.Gaps {
		untested = append(untested, gap.Check)
	}
	assert.Equal(t, []string{"tunnel/vxlan", "tunnel/geneve", "flow/30000-32767-tcp"}, untested)
	assert.True(t, host.KubeletDown)
}

func TestWhatAResponderSendsFitsItsSchema(t *testing.T) {
	if !lab.InNode(t, lab.With("tools")) {
		return
	}
	fixture.Sh(t, "iptables -A INPUT -p tcp --dport 10250 -j REJECT")
	r, host := startResponder(t, false)
	own := host.Stacks[0]
	r.begin(Order{Services: [][]Service{own.Services}, Targets: []Target{{Number: 1, Address: own.Address, TunnelAddress: own.TunnelAddress, MTU: own.NIC.MTU}}})
	report := r.collect(0)
	require.Equal(t, []Failure{{0, node.Refused}}, report.Outcomes[0].Failures)
	require.True(t, slices.ContainsFunc(report.Testimony.Notes, func(n witness.Note) bool { return n.Rule != "" }))
	text, err := json.Marshal(Result{Host: &host, Report: report})
	require.NoError(t, err)
	assert.NoError(t, spec.Validate("responder.json", text))
}

func TestAResponderWaitsForItsCallers(t *testing.T) {
	var c callers
	later, past := time.Now().Add(time.Hour), time.Now()
	assert.True(t, c.mayStillProbe(1, later, time.Hour), "one has not begun")
	assert.False(t, c.mayStillProbe(1, past, time.Hour), "one never will")
	c.see(wire.Message{Kind: wire.Ask, From: 2})
	assert.True(t, c.mayStillProbe(1, past, time.Hour), "one has not finished")
	assert.False(t, c.mayStillProbe(1, later, 0), "its goodbye was lost")
	c.see(wire.Message{Kind: wire.Bye, From: 2})
	assert.False(t, c.mayStillProbe(1, later, time.Hour))
}
