package main_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

const crashStateFile = "/var/lib/kube_netprep/state.json"

var (
	crashFirst = lab.Args{
		"kube_proxy_mode": "iptables", "kube_network_plugin": "flannel", "ipv6_stack": true,
		"additional_sysctl": lab.Args{"net.core.somaxconn": 5000, "net.ipv4.tcp_keepalive_time": 600},
	}
	// crashSecond changes a value and the NodePorts, adds a key, and retires another and IPv6.
	crashSecond = lab.Args{
		"kube_proxy_mode": "nftables", "kube_network_plugin": "flannel", "kube_apiserver_node_port_range": "31000-33000",
		"additional_sysctl": lab.Args{"net.core.somaxconn": 6000, "net.ipv4.tcp_fin_timeout": 20},
	}
	crashReset = lab.Args{"state": "absent"}
)

// crashCase is a run to disturb, and what the host went through before it.
type crashCase struct {
	name          string
	earlier, args lab.Args
}

var crashCases = []crashCase{{"first run", nil, crashFirst}, {"other options", crashFirst, crashSecond}, {"reset", crashFirst, crashReset}}

// crashNode has values that a run overwrites, directly or on the side, and lacks a folder. A reset must bring all that back.
func crashNode(t *testing.T) *lab.Host {
	t.Helper()
	h := lab.Node(t, lab.With("tools"))
	h.Sh(`rm -r /etc/modules-load.d
sysctl -w net.ipv6.conf.default.addr_gen_mode=1
ip link add eth1 up type bridge
ip route replace default via fe80::1 dev eth0 proto ra
sysctl -w net.ipv4.ip_local_reserved_ports=8080,30500-30600 net.bridge.bridge-nf-call-iptables=0 \
	net.ipv4.conf.all.accept_redirects=0 net.ipv4.conf.eth1.forwarding=1 net.ipv6.conf.eth1.forwarding=1`)
	return h
}

func (c crashCase) prepare(h *lab.Host) {
	if c.earlier != nil {
		h.MustApply(c.earlier)
	}
	if c.args["state"] == "absent" {
		h.Sh(`nft add table ip kube-proxy; ipset create KUBE-CLUSTER-IP hash:ip,port
iptables -t nat -N KUBE-SERVICES; iptables -t nat -A OUTPUT -j KUBE-SERVICES
iptables -t nat -A KUBE-SERVICES -m set --match-set KUBE-CLUSTER-IP dst,dst -j ACCEPT`)
	}
}

// crashSnapshot adds what a fingerprint leaves out: kube-proxy's objects, and files on the given mounts.
func crashSnapshot(h *lab.Host, mounts ...string) string {
	script := "{ nft list ruleset; ipset list -n; } 2>&1 | grep -i kube || true"
	for _, mount := range mounts {
		script += "\nfind " + mount + " ! -name filler -printf '%p %m\\n' -type f -exec cat {} ';'"
	}
	return h.Fingerprint() + h.Sh(script)
}

// requireSameHost shows only the lines that differ.
func requireSameHost(t *testing.T, want, got string, when ...any) {
	t.Helper()
	only := func(these, others string) []string {
		lines := strings.Split(others, "\n")
		return slices.DeleteFunc(strings.Split(these, "\n"), func(line string) bool { return slices.Contains(lines, line) })
	}
	if want != got {
		require.Fail(t, fmt.Sprintf("the host lacks %q\nand has %q", only(want, got), only(got, want)), when...)
	}
}

// killAtEveryStep calls mend after each kill. Then a reset must bring back the original host, which serves for the next step.
func killAtEveryStep(t *testing.T, c crashCase, mend func(h *lab.Host, undisturbed string)) {
	t.Helper()
	h := crashNode(t)
	original := crashSnapshot(h)
	c.prepare(h)
	steps := lab.KillAtStep(t, h.ModuleCommand(c.args), 0)
	require.Contains(t, steps, "write /proc/sys/net/ipv4/ip_local_reserved_ports")
	require.Equal(t, "print the result", steps[len(steps)-1])
	undisturbed := crashSnapshot(h)
	require.False(t, h.MustApply(c.args).Changed)
	h.MustApply(crashReset)
	requireSameHost(t, original, crashSnapshot(h), "without any kill")

	afterHostPath := false
	for i, step := range steps {
		// The host path test has its own crash test. On a slow machine it tries twice, which moves the steps after it.
		if c.args["state"] != "absent" && strings.HasPrefix(step, "send netlink") {
			afterHostPath = true
			continue
		}
		t.Logf("killing before step %d: %s", i+1, step)
		c.prepare(h)
		if taken := lab.KillAtStep(t, h.ModuleCommand(c.args), i+1); !afterHostPath {
			require.Equal(t, steps[:i+1], taken)
		}
		awaitTestPodsGone(h)
		mend(h, undisturbed)
		h.MustApply(crashReset)
		requireSameHost(t, original, crashSnapshot(h), "after the reset")
	}
}

// awaitTestPodsGone gives the kernel the moment that it needs to remove the interfaces of a killed host path test.
func awaitTestPodsGone(h *lab.Host) {
	h.Sh(lab.Until("! ls /proc/sys/net/*/conf /proc/sys/net/*/neigh | grep -qE '^(cali|veth|cni0)'"))
}

func TestKilledRunConverges(t *testing.T) {
	for _, c := range crashCases {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			killAtEveryStep(t, c, func(h *lab.Host, undisturbed string) {
				h.MustApply(c.args)
				requireSameHost(t, undisturbed, crashSnapshot(h), "after the next run")
			})
		})
	}
}

func TestUnwritableDisk(t *testing.T) {
	// A folder moves to a small file system of its own, which can be filled.
	const (
		ownDisk  = `mkdir -p %[1]s; cp -a %[1]s /tmp/kept; mount -t tmpfs -o size=16m,mode=0755 tmpfs %[1]s; cp -aT /tmp/kept %[1]s`
		fill     = `! cat /dev/zero >%s/filler`
		free     = `rm %s/filler`
		ownMount = `mount --bind %[1]s %[1]s`
		protect  = `mount -o remount,bind,ro %s`
		open     = `mount -o remount,bind,rw %s`
	)
	for _, fault := range []struct {
		folder, setUp, breaks, mends, cause string
		stopsReset                          bool
	}{
		{"/etc/sysctl.d", ownDisk, fill, free, "no space left", false},
		{"/var/lib", ownDisk, fill, free, "no space left", false},
		{"/etc", ownMount, protect, open, "read-only", true},
		{"/var/lib", ownMount, protect, open, "read-only", true},
	} {
		for _, c := range crashCases {
			t.Run(fmt.Sprint(c.name, ", ", fault.cause, " in ", strings.ReplaceAll(fault.folder[1:], "/", "-")), func(t *testing.T) {
				t.Parallel()
				h := crashNode(t)
				h.Sh(fmt.Sprintf(fault.setUp, fault.folder))
				var mounts []string
				if fault.setUp == ownDisk {
					mounts = []string{strings.Replace(fault.folder, "/var/lib", "/var/lib -path '*kube_netprep*'", 1)}
				}
				snapshot := func() string { return crashSnapshot(h, mounts...) }
				original := snapshot()
				c.prepare(h)
				before := snapshot()

				h.Sh(fmt.Sprintf(fault.breaks, fault.folder))
				result := h.Apply(c.args)
				h.Sh(fmt.Sprintf(fault.mends, fault.folder))
				assert.Equal(t, before != snapshot(), result.Changed, "changed must say what happened: %s", result.Raw)
				if c.args["state"] == "absent" && !fault.stopsReset {
					assert.False(t, result.Failed, "a reset needs no space: %s", result.Msg)
				} else {
					require.True(t, result.Failed, result.Raw)
					assert.False(t, result.Ready)
					assert.Contains(t, strings.ToLower(result.Msg), fault.cause)
					assert.Contains(t, result.Msg, fault.folder)
				}
				if fault.cause == "read-only" && c.args["state"] != "absent" {
					assert.False(t, result.Changed, "this can be seen beforehand")
				}

				h.MustApply(c.args)
				assert.Empty(t, h.MustApply(c.args).Actions)
				h.MustApply(crashReset)
				requireSameHost(t, original, snapshot())
			})
		}
	}
}

func TestTwentyRunsAtOnce(t *testing.T) {
	h := crashNode(t)
	original := crashSnapshot(h)
	for _, c := range crashCases {
		commands := make([]*exec.Cmd, 20)
		for i := range commands {
			commands[i] = h.ModuleCommand(c.args)
		}
		outputs := make([][]byte, len(commands))
		var runs sync.WaitGroup
		for i, cmd := range commands {
			runs.Go(func() { outputs[i], _ = cmd.CombinedOutput() })
		}
		runs.Wait()

		changes := 0
		for _, out := range outputs {
			result := lab.ParseResult(t, out)
			require.False(t, result.Failed, "%s: %s", c.name, result.Msg)
			if result.Changed {
				changes++
			}
		}
		assert.Equal(t, 1, changes, c.name)
	}
	requireSameHost(t, original, crashSnapshot(h))
}

func TestUnreadableStateIsLeftAlone(t *testing.T) {
	h := crashNode(t)
	h.MustApply(crashFirst)
	good := h.ReadFile(crashStateFile)
	for name, content := range map[string]string{
		"empty":       "",
		"cut off":     good[:len(good)/2],
		"zeroed":      strings.Repeat("\x00", len(good)),
		"wrong shape": `{"version": 1, "sysctls": "none"}`,
		"bad key":     strings.Replace(good, "net.core.somaxconn", "../../etc/hostname", 1),
		"newer":       `{"version": 4, "future": true}`,
	} {
		t.Run(name, func(t *testing.T) {
			h := h.For(t)
			h.WriteFile(crashStateFile, content)
			before := h.Fingerprint()
			for _, result := range []lab.Result{h.Apply(crashFirst), h.Apply(crashSecond), h.Check(crashSecond), h.Apply(crashReset.With(lab.Args{"force": true}))} {
				assert.True(t, result.Failed)
				assert.False(t, result.Changed)
				assert.Equal(t, []string{"state_unreadable"}, result.Codes("error"))
				assert.Contains(t, result.Finding("state_unreadable").Fix, crashStateFile)
			}
			requireSameHost(t, before, h.Fingerprint())
		})
	}

	h.Sh("mv " + crashStateFile + " /tmp")
	h.MustApply(crashFirst)
	assert.False(t, h.MustApply(crashFirst).Changed, "moving the file away is a way forward")
}
