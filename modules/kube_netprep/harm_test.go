package main_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/molecule/lab"
)

// canConnect has the kernel pick a source port for a TCP connection on loopback.
func canConnect(h *lab.Host) bool {
	out, _ := h.Try("socat -u /dev/null TCP:127.0.0.1:9 2>&1")
	return strings.Contains(out, "Connection refused")
}

func withSysctls(settings lab.Args) lab.Args { return lab.Args{"additional_sysctl": settings} }

func TestAWideRangeLeavesPortsForOutgoingConnections(t *testing.T) {
	for name, c := range map[string]struct {
		args     lab.Args
		reserved string
		warns    bool
	}{
		"30000-65535":        {lab.Args{"kube_apiserver_node_port_range": "30000-65535"}, "30000-32767,61000-65535", true},
		"1-65535":            {lab.Args{"kube_apiserver_node_port_range": "1-65535"}, "1-32767,61000-65535", true},
		"only ephemeral":     {lab.Args{"kube_apiserver_node_port_range": "32768-60999"}, "", true},
		"the user's ports":   {withSysctls(lab.Args{sysctlReserved: "33000-60999"}), "30000-32767", true},
		"a range moved in":   {withSysctls(lab.Args{"net.ipv4.ip_local_port_range": "30000 32000"}), "32001-32767", true},
		"enough are left":    {lab.Args{"kube_apiserver_node_port_range": "30000-40000"}, "30000-40000", false},
		"a range moved away": {withSysctls(lab.Args{"net.ipv4.ip_local_port_range": "10000 29999"}).With(lab.Args{"kube_apiserver_node_port_range": "30000-65535"}), "30000-65535", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := sysctlNode(t, nil)
			r := h.MustApply(c.args)
			assert.Equal(t, c.warns, r.Finding("ephemeral_ports_low").Severity == "warning", r.Findings)
			for range 2 {
				assert.Equal(t, c.reserved, sysctlValue(h, sysctlReserved))
				assert.True(t, canConnect(h))
				assert.False(t, h.MustApply(c.args).Changed)
				h.Reboot()
			}
		})
	}
}

func TestAHostThatTheFirstReleaseLeftWithoutPortsIsMended(t *testing.T) {
	const (
		state = `{"version": 1, "mode": "iptables", "plugin": "cni", "node_ports": "30000-65535", "sysctls": [
			{"name": "net.ipv4.ip_forward", "value": "1", "needed_by": ["kubernetes"], "original": "0"},
			{"name": "net.ipv4.ip_local_reserved_ports", "value": "30000-65535", "needed_by": ["kubernetes"], "original": ""}]}`
		dropIn = "# Written by kube_netprep, which replaces any edit.\n\n# needed by kubernetes\n" +
			"net.ipv4.ip_forward = 1\nnet.ipv4.ip_local_reserved_ports = 30000-65535\n"
	)
	for _, inUse := range []bool{false, true} {
		h := sysctlNode(t, map[string]string{node.StateFile: state, node.SysctlFile: dropIn})
		require.False(t, canConnect(h))
		args := lab.Args{"kube_apiserver_node_port_range": "30000-65535"}
		if inUse {
			// A run on a node in use only adds, and is often given fewer options.
			h.Sh("cp /usr/bin/sleep /tmp/kubelet; /tmp/kubelet 600 >/dev/null 2>&1 &")
			args = nil
		}
		h.MustApply(args)
		assert.True(t, canConnect(h), "in use: %t", inUse)
		h.Reboot()
		assert.True(t, canConnect(h), "after a reboot; in use: %t", inUse)
	}
}

// randomPorts has no two neighbours, so it reads back as it is written.
func randomPorts(random *rand.Rand, first, count int) string {
	ports := make([]string, count)
	for i := range ports {
		first += 2 + random.IntN(3)
		ports[i] = strconv.Itoa(first)
	}
	return strings.Join(ports, ",")
}

func TestListsOfPortsLongerThanAPageStayWhole(t *testing.T) {
	// cat would be given only the first part.
	live := func(h *lab.Host) string {
		return h.Sh("dd if=/proc/sys/net/ipv4/ip_local_reserved_ports bs=256k count=1 status=none")
	}
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 0))
		others, given := randomPorts(random, 10000, 90+random.IntN(2000)), randomPorts(random, 40000, 700+random.IntN(2000))
		h := sysctlNode(t, map[string]string{"/etc/sysctl.d/50-site.conf": sysctlReserved + " = " + others + "\n"})
		require.Equal(t, others, live(h), "seed %d", seed)

		args := withSysctls(lab.Args{sysctlReserved: given})
		h.MustApply(args)
		for range 2 {
			require.Equal(t, others+",30000-32767,"+given, live(h), "seed %d", seed)
			require.False(t, h.MustApply(args).Changed, "seed %d", seed)
			h.Reboot()
		}
		h.MustApply(crashReset)
		require.Equal(t, others, live(h), "seed %d", seed)
	}
}

func TestAResetSkipsKeysThatHaveVanished(t *testing.T) {
	bounded := []string{"timeout", "60"}
	for _, loss := range []string{"ip link set lan mtu 1200", "ip link set lan mtu 1200; sysctl -w net.ipv6.conf.all.forwarding=0", "ip link del lan"} {
		h := sysctlNode(t, nil)
		h.Sh("ip link add lan type veth peer name peer; sysctl -w net.ipv6.conf.lan.forwarding=1")
		h.MustApply(sysctlDual.With(withSysctls(lab.Args{"net.ipv6.conf.lan.hop_limit": 9})))
		h.Sh(loss)
		r := h.Apply(crashReset, bounded...)
		assert.False(t, r.Failed, "%s: %s", loss, r.Msg)
		h.Sh("test ! -e " + node.StateDir)
	}

	// Here the interface goes between the look and the write.
	h := sysctlNode(t, nil)
	h.Sh("ip link add lan type veth peer name peer; sysctl -w net.ipv4.conf.lan.forwarding=1")
	h.MustApply(nil)
	h.Sh(`(timeout 60 sh -c 'until grep -q 0 /proc/sys/net/ipv4/ip_forward; do sleep 0.02; done'; ip link del lan) >/dev/null 2>&1 &`)
	r := h.Apply(crashReset, "strace", "-f", "-o", "/dev/null", "-P", "/proc/sys/net/ipv4/ip_forward", "-e", "inject=write:delay_exit=3s")
	assert.False(t, r.Failed, r.Msg)
	assert.NotContains(t, r.Acted("sysctl"), "net.ipv4.conf.lan.forwarding")
}

func TestNoUserCanHoldUpARun(t *testing.T) {
	h := sysctlNode(t, nil)
	neighbourStart(t, h, "setpriv --reuid=65534 --regid=65534 --clear-groups flock /etc flock /run sleep 600", "! flock -n /run true")
	for _, args := range []lab.Args{{"_ansible_check_mode": true}, nil} {
		assert.False(t, h.Apply(args, "timeout", "60").Failed)
	}
	h.Sh("! ls /run | grep kube_netprep")
}

func TestAMistypedDryRunChangesNothing(t *testing.T) {
	h := sysctlNode(t, nil)
	before := h.Fingerprint()
	for _, key := range []string{"_ansible_check", "_ansible_checkmode", "_ansible_check-mode", "_ansible_chek_mode", "_ansible_Check_Mode", "_ansible_dry_run"} {
		r := h.Apply(lab.Args{key: true})
		assert.True(t, r.Failed, key)
		assert.Contains(t, r.Msg, "write _ansible_check_mode", key)
	}
	assert.Equal(t, before, h.Fingerprint())
	h.MustApply(lab.Args{"_ansible_checksum_kind": "x", "_ansible_socket": nil, "_ansible_debug": false})
}

func TestAFailedPacketTestThatCannotBeRecordedIsNotForgotten(t *testing.T) {
	failing := []string{"strace", "-f", "-o", "/dev/null", "-e", "inject=listen:error=EPERM"}
	for name, disk := range map[string]struct{ breaks, mends string }{
		"full":      {"! cat /dev/zero >/var/lib/filler", "rm /var/lib/filler"},
		"read-only": {"mount -o remount,ro /var/lib", ":"},
	} {
		h := sysctlNode(t, nil)
		h.Sh("mount -t tmpfs -o size=1m,mode=0755 tmpfs /var/lib")
		h.MustApply(nil)
		h.Sh(disk.breaks)
		require.Equal(t, []string{"verify_failed"}, h.Apply(lab.Args{"verify": "always"}, failing...).Codes("error"), name)
		assert.False(t, h.Apply(nil, failing...).Ready, name)
		h.Sh(disk.mends)
		assert.True(t, h.MustApply(nil).Verified, name)
	}
}

func TestCheckModeIsExactWhereOneKeyOverwritesOthers(t *testing.T) {
	keys := []string{
		"net.ipv6.conf.all.disable_ipv6", "net.ipv6.conf.lo.disable_ipv6", "net.ipv6.conf.default.disable_ipv6",
		"net.ipv6.conf.all.ignore_routes_with_linkdown", "net.ipv6.conf.lan.ignore_routes_with_linkdown",
		"net.ipv4.conf.all.accept_redirects", "net.ipv4.conf.lan.forwarding",
	}
	sequences := [][]lab.Args{
		{{"net.ipv4.conf.default.forwarding": 1}, {}},
		{{keys[0]: 1, keys[1]: 0}},
		{{"net.ipv4.conf.default.arp_announce": 2, "net.ipv4.conf.lan.arp_announce": 0}},
	}
	for seed := range uint64(12) {
		random, sequence := rand.New(rand.NewPCG(seed, 0)), make([]lab.Args, 3)
		for i := range sequence {
			sequence[i] = lab.Args{}
			for range random.IntN(4) {
				sequence[i][keys[random.IntN(len(keys))]] = random.IntN(2)
			}
		}
		sequences = append(sequences, sequence)
	}
	h := sysctlNode(t, nil)
	h.Sh("ip link add lan type veth peer name peer; sysctl -w net.ipv6.conf.peer.disable_ipv6=1 net.ipv6.conf.peer.ignore_routes_with_linkdown=1")
	before := h.Fingerprint()
	for _, sequence := range sequences {
		for _, settings := range sequence {
			args := withSysctls(settings).With(lab.Args{"verify": "never"})
			require.Equal(t, h.Check(args).Actions, h.MustApply(args).Actions, "%v of %v", settings, sequence)
		}
		require.Equal(t, h.Check(crashReset).Actions, h.MustApply(crashReset).Actions, "the reset after %v", sequence)
		requireSameHost(t, before, h.Fingerprint(), fmt.Sprint(sequence))
	}
}

func TestAResetLeavesForwardingOnForAnybodysGuests(t *testing.T) {
	for bridge, stays := range map[string]bool{
		"podman0 type bridge": true, "lxdbr0 type bridge": true,
		"guests type bridge; ip address add 198.51.100.1/24 dev guests": true,
		"unused type bridge": false, "cni0 type bridge; ip address add 10.244.0.1/24 dev cni0": false,
	} {
		h := sysctlNode(t, nil)
		h.MustApply(nil)
		h.Sh("ip link add " + bridge)
		assert.Equal(t, stays, h.MustApply(crashReset).Finding("forwarding_kept").Code != "", bridge)
		assert.Equal(t, stays, sysctlValue(h, sysctlForward) == "1", bridge)
	}
}

func TestOurFilesInUnusualPlaces(t *testing.T) {
	for name, setUp := range map[string]string{
		"a second name behind a symlink": "mv /etc/sysctl.d /srv/s; ln -s /srv/s /etc/sysctl.d; ln -s zz-kube_netprep.conf /srv/s/99-k8s.conf",
		"a mounted state directory":      "mkdir " + node.StateDir + "; mount -t tmpfs -o mode=755 tmpfs " + node.StateDir,
	} {
		h := sysctlNode(t, nil)
		h.Sh(setUp)
		h.MustApply(nil)
		h.MustApply(crashReset)
		assert.Equal(t, "0", sysctlValue(h, sysctlForward), name)
		assert.Empty(t, sysctlValue(h, sysctlReserved), name)
		assert.False(t, h.MustApply(crashReset).Changed, name)
	}
}

func TestAnUplinkWithAnUnusualNameKeepsItsRoute(t *testing.T) {
	h := sysctlNode(t, nil)
	const addLink = "ip link add lán0 type veth peer name peer; ip link set lán0 up; ip link set peer up"
	h.Sh(addLink + "; ip -6 route add default via fe80::1 dev lán0 proto ra metric 9")
	h.MustApply(sysctlDual)
	h.Reboot()
	assert.Equal(t, "2", h.Sh(addLink+"; /usr/lib/systemd/systemd-sysctl --prefix=/net; cat /proc/sys/net/ipv6/conf/lán0/accept_ra"))
}

func TestAFirstRunGivesTheReasonForItsOwnChoice(t *testing.T) {
	h := sysctlNode(t, nil)
	assert.Equal(t, h.Check(nil).ProxyModeReason, h.MustApply(nil).ProxyModeReason)
	assert.Contains(t, h.MustApply(nil).ProxyModeReason, "last prepared")
}
