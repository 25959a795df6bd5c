// Package installer_test runs the module on hosts where the installer would build another cluster than the one that was
// tested, and on their healthy twins.
package installer_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

var (
	flannel = lab.Args{
		"kube_proxy_mode": "iptables", "kube_network_plugin": "flannel", "kube_pods_subnet": "10.244.0.0/16", "kube_service_addresses": "10.96.0.0/12",
	}
	k3s = lab.Args{"kube_installer": "k3s"}
)

type host struct {
	*lab.Host
	t *testing.T
}

func newHost(t *testing.T) host {
	t.Helper()
	t.Parallel()
	return host{lab.Node(t, lab.With("containernetworking-plugins", "tools")), t}
}

// serve listens on a TCP port under a program's name.
func serve(h *lab.Host, program string, port int) (stop func()) {
	listening := fmt.Sprintf("ss -Hltn 'sport = :%d' | grep -q .", port)
	pid := h.Sh(fmt.Sprintf("ln -sf /usr/bin/socat /tmp/%s; /tmp/%[1]s TCP-LISTEN:%d,fork,reuseaddr 'EXEC:echo served,nofork' </dev/null >/dev/null 2>&1 & echo $!\n%s",
		program, port, lab.Until(listening)))
	return func() { h.Sh("kill " + pid + "; " + lab.Until("! "+listening)) }
}

// reaches is patient only where the connection is expected to work.
func reaches(t *testing.T, expected bool, from *lab.Host, in, target string) {
	t.Helper()
	patience := 0.5
	if expected {
		patience = lab.Patience.Seconds()
	}
	out, _ := from.Try(fmt.Sprintf("%s socat -u -T%g TCP:%s,connect-timeout=%[2]g -", in, patience, target))
	assert.Equal(t, expected, out == "served", "a connection to %s", target)
}

// healthy asserts that a real run, and check mode after it, find nothing.
func (h host) healthy(args lab.Args) (result lab.Result) {
	h.t.Helper()
	for _, result = range []lab.Result{h.MustApply(args), h.Check(args)} {
		assert.True(h.t, result.Ready, result.Msg)
		assert.Empty(h.t, result.Findings)
	}
	return result
}

// warned asserts that the result has this one warning, and that the check failed.
func (h host) warned(result lab.Result, code, check string) lab.Finding {
	h.t.Helper()
	require.Equal(h.t, []string{code}, result.Codes("warning"), "%+v", result.Findings)
	assert.Equal(h.t, "failed", result.Outcome(check))
	found := result.Finding(code)
	h.t.Logf("%s: %s\nFix: %s", found.Code, found.Message, found.Fix)
	return found
}

// key returns one key of a result as JSON.
func key(t *testing.T, result lab.Result, name string) string {
	t.Helper()
	var keys map[string]json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(result.Raw), &keys))
	return string(keys[name])
}
