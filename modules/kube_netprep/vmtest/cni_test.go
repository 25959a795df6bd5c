//go:build vm

package vmtest

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

const (
	cniNode, cniOutside = "198.51.100.1", "198.51.100.2"
	cniBitsPerSecond    = 800_000
	// cniBytes take two seconds at that rate.
	cniBytes = cniBitsPerSecond / 8 * 2
)

// cniServers answer on port 80 with the caller's address, and on port 81 with the number of bytes that they got.
func cniServers(namespace string) string {
	enter := "nsenter --net=/run/netns/" + namespace
	return enter + ` socat TCP-LISTEN:80,fork SYSTEM:'echo $SOCAT_PEERADDR',nofork </dev/null >/dev/null 2>&1 &
		` + enter + ` socat -t 60 TCP-LISTEN:81,fork EXEC:'wc -c' </dev/null >/dev/null 2>&1 &
		` + enter + " " + lab.Until(`[ $(grep -c ':005[01] 0*:0000 0A' /proc/net/tcp) = 2 ]`)
}

func TestTheCNIPluginsWorkOnAPreparedHost(t *testing.T) {
	t.Parallel()
	// In nftables mode no other row brings a module of portmap or bandwidth, so that is where a gap in those two shows.
	for mode, args := range map[string]lab.Args{
		"nftables": {"kube_network_plugin": "calico", "network_dataplane": "nftables", "additional_modules": []string{"bridge"}},
		"iptables": {"kube_network_plugin": "canal"},
	} {
		if mode == "iptables" && !full {
			continue
		}
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			h := lab.VM(t, lab.With("containernetworking-plugins", "tools"))
			prepared := h.MustApply(args.With(lab.Args{"kube_proxy_mode": mode}))
			require.True(t, prepared.Ready && prepared.Verified, prepared.Msg)
			assert.Empty(t, prepared.Warnings)
			h.Reboot()
			lockModules(h)

			// The machine outside has no route to the pods.
			h.Sh(`ip netns add outside; ip link add lan up type veth peer name eth0 netns outside; ip address add ` + cniNode + `/24 dev lan
				ip -n outside link set eth0 up; ip -n outside address add ` + cniOutside + "/24 dev eth0\n" + cniServers("outside"))
			for i, plugin := range []string{"bridge", "ptp"} {
				provePod(t, h, plugin, fmt.Sprintf("10.244.%d.", i), 8080+i)
			}
		})
	}
}

// addPod runs a chain of plugins as a container runtime would. The pod's namespace has the name of the first.
func addPod(t *testing.T, h *lab.Host, chain ...lab.Args) {
	pod := chain[0]["type"].(string)
	h.Sh("ip netns add " + pod)
	common := lab.Args{"cniVersion": "1.0.0", "name": pod}
	for _, config := range chain {
		text, err := json.Marshal(config.With(common))
		require.NoError(t, err)
		common["prevResult"] = json.RawMessage(h.Sh(fmt.Sprintf(
			"echo %s | CNI_COMMAND=ADD CNI_CONTAINERID=%[2]s CNI_NETNS=/run/netns/%[2]s CNI_IFNAME=eth0 CNI_PATH=/usr/lib/cni /usr/lib/cni/%s",
			lab.Quote(string(text)), pod, config["type"])))
	}
}

func provePod(t *testing.T, h *lab.Host, plugin, subnet string, hostPort int) {
	const burst = cniBitsPerSecond / 10
	addPod(t, h,
		lab.Args{"type": plugin, "isGateway": true, "ipMasq": true, "ipam": lab.Args{
			"type": "host-local", "subnet": subnet + "0/24", "routes": []lab.Args{{"dst": "0.0.0.0/0"}},
		}},
		lab.Args{"type": "portmap", "runtimeConfig": lab.Args{"portMappings": []lab.Args{{"hostPort": hostPort, "containerPort": 80, "protocol": "tcp"}}}},
		lab.Args{"type": "bandwidth", "ingressRate": cniBitsPerSecond, "ingressBurst": burst, "egressRate": cniBitsPerSecond, "egressBurst": burst})
	address := subnet + "2"
	require.Contains(t, h.Sh("ip -n "+plugin+" -brief address show eth0"), address+"/24")
	h.Sh(cniServers(plugin))

	from := func(namespace string) string { return "nsenter --net=/run/netns/" + namespace + " " }
	call := func(host string, port int) string {
		return fmt.Sprintf("timeout 60 socat -t 60 - TCP:%s:%d", host, port)
	}
	assert.Equal(t, cniNode, h.Sh(from(plugin)+call(cniOutside, 80)), "%s: masquerade", plugin)
	assert.Equal(t, cniOutside, h.Sh(from("outside")+call(cniNode, hostPort)), "%s: hostPort", plugin)

	for direction, command := range map[string]string{"egress": from(plugin) + call(cniOutside, 81), "ingress": call(address, 81)} {
		start := time.Now()
		assert.Equal(t, fmt.Sprint(cniBytes), h.Sh(fmt.Sprintf("head -c %d /dev/zero | %s", cniBytes, command)), "%s: %s", plugin, direction)
		assert.Greater(t, time.Since(start), 1500*time.Millisecond, "%s: %s", plugin, direction)
	}
	// A slow machine takes that long too, so each bucket must say that it held packets back.
	buckets := h.Sh("tc -s qdisc | grep -A1 '^qdisc tbf' | grep -o 'overlimits [0-9]*'")
	assert.GreaterOrEqual(t, strings.Count(buckets, "overlimits"), 2)
	assert.NotContains(t, buckets, "overlimits 0")
}
