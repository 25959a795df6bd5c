package lab_test

import (
	"flag"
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

func TestNodeIsBareAndInstallsTheToolsOffline(t *testing.T) {
	h := lab.Node(t)
	const present = "for p in python3 ipvsadm nft iptables ipset conntrack; do ! command -v $p >/dev/null || printf '%s ' $p; done"
	assert.Empty(t, h.Sh(present))
	h.Sh("apt-get install -y ipvsadm nftables iptables ipset conntrack")
	assert.Equal(t, "ipvsadm nft iptables ipset conntrack", h.Sh(present))
}

func TestOnlyNetworkSysctlsAreWritable(t *testing.T) {
	h := lab.Node(t)
	assert.Empty(t, h.Sh("find /proc/sys -path /proc/sys/net -prune -o -type f -writable -print"))
	assert.Equal(t, "1\n0", h.Sh("unshare --net sysctl -n net.ipv4.ip_forward=1; sysctl -n net.ipv4.ip_forward"))
}

func TestNodeCannotReachTheMachinesModulesOrClock(t *testing.T) {
	held := lab.Node(t).Sh("setpriv --dump | grep bounding")
	assert.Contains(t, held, "net_admin")
	assert.NotRegexp(t, "sys_module|sys_time", held)
}

func TestNodeFingerprint(t *testing.T) { checkFingerprint(t, lab.Node(t)) }

func checkFingerprint(t *testing.T, h *lab.Host) {
	pristine := h.Fingerprint()
	for _, c := range []struct{ change, undo, line string }{
		{"echo x >/etc/new", "rm /etc/new", "file /etc/new f 644 0:0 73cb3858"},
		{"echo >>/etc/hosts", "sed -i '$d' /etc/hosts", "file /etc/hosts f 644"},
		{"chmod 700 /usr/bin/tac", "chmod 755 /usr/bin/tac", "file /usr/bin/tac f 700"},
		{"mv /etc/skel /tmp", "mv /tmp/skel /etc", "file /etc/skel removed"},
		{"sysctl net.ipv4.ip_default_ttl=9", "sysctl net.ipv4.ip_default_ttl=64", "ip_default_ttl:9"},
	} {
		h.Sh(c.change)
		assert.Contains(t, h.Fingerprint(), c.line)
		h.Sh(c.undo)
	}
	assert.Equal(t, pristine, h.Fingerprint())
}

func TestNodeReboot(t *testing.T) { checkReboot(t, lab.Node(t)) }

func checkReboot(t *testing.T, h *lab.Host) {
	h.WriteFile("/etc/sysctl.d/test.conf", "net.ipv4.ip_forward = 1\n")
	h.Sh("sysctl net.ipv4.ip_default_ttl=9")
	h.Reboot()
	assert.Equal(t, "1\n64", h.Sh("sysctl -n net.ipv4.ip_forward net.ipv4.ip_default_ttl"))
}

func TestUplinkCarriesBothFamiliesAcrossAReboot(t *testing.T) {
	h := lab.Node(t)
	h.Outside().Sh("socat TCP6-LISTEN:80,fork SYSTEM:'echo $SOCAT_PEERADDR',nofork >/dev/null 2>&1 &")
	for range 2 {
		assert.Contains(t, h.Sh("ip route show default"), "via "+lab.OutsideIPv4+" dev eth0")
		assert.Contains(t, h.Sh("ip -6 route show default"), "via "+lab.OutsideIPv6+" dev eth0")
		assert.Contains(t, h.Sh("socat -u TCP:"+lab.OutsideIPv4+":80,retry=60 -"), "ffff:c000:020a")
		assert.Contains(t, h.Sh("socat -u TCP:["+lab.OutsideIPv6+"]:80,retry=60 -"), "2001:0db8:0000:0000:0000:0000:0000:0010")
		h.Reboot()
	}
	require.NoError(t, h.Stop())
	assert.False(t, h.Outside().Alive())
}

func TestNodesShareABridge(t *testing.T) {
	hub := lab.Node(t, lab.NoUplink())
	hub.Sh("ip link add lan up type bridge")
	one := lab.Node(t, lab.PluggedInto(hub, "lan", "one"))
	two := lab.Node(t, lab.PluggedInto(hub, "lan", "two"), lab.Addresses("192.0.2.11/24"))
	one.Sh("socat TCP-LISTEN:80,fork SYSTEM:'echo $SOCAT_PEERADDR',nofork >/dev/null 2>&1 &")
	two.Reboot()
	assert.Equal(t, "192.0.2.11", two.Sh("socat -u TCP:"+lab.NodeIPv4+":80,retry=60 -"))
	require.NoError(t, two.Stop())
	assert.True(t, hub.Alive())
}

func TestInNode(t *testing.T) {
	if !lab.InNode(t, lab.With("tools")) {
		return
	}
	assert.FileExists(t, "/usr/sbin/nft")
	assert.FileExists(t, "/etc/sudoers.d/lab")
}

func TestAnsibleReachesNodes(t *testing.T) {
	checkAnsible(t, lab.Node(t, lab.Named("one")), lab.Node(t, lab.Named("two")))
}

func checkAnsible(t *testing.T, hosts ...*lab.Host) {
	cmd := exec.Command(filepath.Join(lab.Tool(t, "ansible-2.20"), "ansible"), "all", "--become",
		"-i", lab.Inventory(t, hosts...), "-m", "raw", "-a", "echo $SUDO_USER {{ inventory_hostname }} >/etc/seen")
	cmd.Env = append(os.Environ(), "LC_ALL=C.UTF-8", "ANSIBLE_HOME="+t.TempDir())
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, string(out))
	assert.NotContains(t, string(out), "sudo:")
	for _, h := range hosts {
		assert.Equal(t, lab.User+" "+h.Name+"\n", h.ReadFile("/etc/seen"))
	}
}

func TestAKilledTestLeavesNothing(t *testing.T) {
	lab.NeedRoot(t)
	if flag.Arg(0) == "victim" {
		h := lab.Node(t)
		require.NoError(t, h.Save(flag.Arg(1)))
		require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGKILL))
	}
	record := filepath.Join(t.TempDir(), "record")
	require.ErrorContains(t, exec.Command(os.Args[0], "-test.run="+t.Name(), "victim", record).Run(), "killed")
	m, err := lab.Load(record)
	require.NoError(t, err)
	require.Eventually(t, func() bool { return !m.Alive() }, time.Minute, 10*time.Millisecond)
	lab.Node(t)
	assert.NoDirExists(t, m.Dir)
}
