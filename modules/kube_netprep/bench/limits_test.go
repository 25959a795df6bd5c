//go:build bench

package bench_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

func TestAbsurdArgumentsAreRefusedAtOnce(t *testing.T) {
	h := lab.Node(t)
	h.InstallModule()
	for what, content := range map[string]string{
		"too large": `{"kube_version": "` + strings.Repeat("1", 1<<20) + `"}`,
		"too deep":  `{"additional_sysctl": ` + strings.Repeat("[", 500_000),
		"too long":  `{"additional_modules": [` + strings.Repeat(`"a",`, 200_000) + `"a"]}`,
	} {
		h.WriteFile("/run/args.json", content)
		atMost(t, "refusing arguments that are "+what+", s", program{h, "! " + lab.ModulePath + " /run/args.json"}.elapsed(t).Seconds(), 3)
	}
}

func TestASilentMirrorCostsThePackageTimeout(t *testing.T) {
	h := lab.Node(t)
	h.InstallModule()
	h.Sh("echo 'deb [trusted=yes] http://127.0.0.1:9/ ./' >/etc/apt/sources.list; rm -r /var/lib/apt/lists/*\n" +
		"socat TCP-LISTEN:9,bind=127.0.0.1,fork EXEC:'sleep 600' >/dev/null 2>&1 & " + lab.Until("ss -Hltn | grep -q ':9 '"))
	start := time.Now()
	require.Contains(t, h.Apply(lab.Args{"package_timeout": 1}).Msg, "timed out after 1 s")
	atMost(t, "a run with a silent mirror and a package_timeout of 1, s", time.Since(start).Seconds(), 8)
}

func TestAKubeProxyThatHangsCostsOneWait(t *testing.T) {
	h := measuredNode(t)
	run := converged(t, h, typical)
	h.WriteFile("/run/hang.py", `import socket, time
sockets = [socket.create_server(("127.0.0.1", port)) for port in range(10230, 10250)]
time.sleep(600)
`)
	h.Sh("cp /usr/bin/python3 /usr/bin/kube-proxy; kube-proxy /run/hang.py >/dev/null 2>&1 & " + lab.Until("ss -Hltn | grep -q ':10249 '"))
	atMost(t, "a run beside a kube-proxy whose 20 ports never answer, s", run.elapsed(t).Seconds(), 9)
}
