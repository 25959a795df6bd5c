package routing_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"kube_netprep/modules/kube_netprep/internal/host/netns"
	"kube_netprep/modules/kube_netprep/internal/host/network"
	"kube_netprep/modules/kube_netprep/internal/routing"
	"kube_netprep/molecule/lab"
)

// TestDecideAgreesWithTheKernel builds random rules and tables, and asks both for the same packets.
func TestDecideAgreesWithTheKernel(t *testing.T) {
	if !lab.InNode(t, lab.With("tools")) {
		return
	}
	families := []struct {
		flag, own string
		networks  []string
	}{
		{"-4", "192.0.2.10", []string{"0.0.0.0/0", "10.0.0.0/8", "10.244.0.0/16", "10.96.0.0/12", "192.0.2.0/24"}},
		{"-6", "2001:db8::10", []string{"::/0", "fd00::/8", "fd00:244::/56", "fd00:96::/112", "2001:db8::/64"}},
	}
	delivered, refused := 0, 0
	for seed := range uint64(60) {
		r, family := rand.New(rand.NewPCG(seed, 0)), families[seed%2]
		pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
		script := "link set lo up\nlink add eth0 up type veth peer name vpn0\nlink set vpn0 up\naddress add " + family.own + " dev eth0 nodad\n"
		for metric := range 10 {
			script += fmt.Sprintf("route add %s table %s metric %d\n",
				fmt.Sprintf(pick("%s dev eth0", "%s dev vpn0", "%s dev vpn0", "throw %s", "blackhole %s"), pick(family.networks...)), pick("main", "7", "300"), 20-metric)
		}
		for i := range 5 {
			script += fmt.Sprintf("rule add priority %d %s %s\n", 100+i,
				pick("", "to "+pick(family.networks...), "from "+family.own, "not to "+pick(family.networks...), "fwmark 5", "not fwmark 5", "iif lo", "iif vpn0", "dport 53", "uidrange 5-6"),
				pick("lookup 7", "lookup 300", "lookup main suppress_prefixlength 0", "lookup 7 suppress_prefixlength 8", "prohibit", "goto 32766", "goto 9999", "nop"))
		}
		var mismatch error
		require.NoError(t, netns.Run(func() error {
			setUp := exec.Command("ip", family.flag, "-batch", "-")
			setUp.Stdin = strings.NewReader(script)
			if out, err := setUp.CombinedOutput(); err != nil {
				return fmt.Errorf("%w: %s", err, out)
			}
			seen := network.Observe()
			for _, destination := range family.networks[1:] {
				for _, from := range []netip.Addr{{}, netip.MustParseAddr(family.own)} {
					packet := routing.Packet{From: from, To: netip.MustParsePrefix(destination).Addr().Next()}
					ours, kernels := "", ""
					if decision := routing.Decide(seen.Routing, packet); decision.Delivers() {
						ours = fmt.Sprint(decision.Route.Table, decision.Route.Link)
						delivered++
					} else {
						refused++
					}
					if routes, err := netlink.RouteGetWithOptions(packet.To.AsSlice(), &netlink.RouteGetOptions{SrcAddr: from.AsSlice()}); err == nil {
						link, _ := netlink.LinkByIndex(routes[0].LinkIndex)
						kernels = fmt.Sprint(routes[0].Table, link.Attrs().Name)
					}
					// Without a source, IPv6 also tries a rule's "from" with the address that it would choose.
					if ours != kernels && (from.IsValid() || packet.To.Is4() || !strings.Contains(script, "from")) {
						mismatch = fmt.Errorf("%+v: we say %q, and the kernel %q", packet, ours, kernels)
					}
				}
			}
			return nil
		}), script)
		require.NoError(t, mismatch, "seed %d:\n%s", seed, script)
	}
	require.Greater(t, min(delivered, refused), 50)
}
