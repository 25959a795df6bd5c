package sysctl

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/format/sysctlconf"
	"kube_netprep/molecule/lab"
)

const randomSets = 200

// freshKernel holds the keys that the random files set, as a boot finds them. The switches come first.
var freshKernel = [][2]string{
	{"net.ipv4.ip_forward", "0"},
	{"net.ipv4.conf.all.forwarding", "0"},
	{"net.ipv6.conf.all.forwarding", "0"},
	{"net.ipv6.conf.all.disable_ipv6", "0"},
	{"net.ipv6.conf.all.ignore_routes_with_linkdown", "0"},
	{"net.ipv6.conf.all.addr_gen_mode", "0"},
	{"net.ipv4.conf.default.forwarding", "0"},
	{"net.ipv4.conf.eth0/100.forwarding", "0"},
	{"net.ipv6.conf.default.forwarding", "0"},
	{"net.ipv6.conf.eth0/100.forwarding", "0"},
	{"net.ipv4.conf.all.accept_redirects", "1"},
	{"net.ipv4.conf.all.arp_ignore", "7"},
	{"net.ipv4.conf.eth0/100.arp_ignore", "7"},
	{"net.ipv6.conf.default.disable_ipv6", "0"},
	{"net.ipv6.conf.eth0/100.disable_ipv6", "0"},
	{"net.ipv6.conf.eth0/100.ignore_routes_with_linkdown", "0"},
	{"net.ipv6.conf.eth0/100.addr_gen_mode", "0"},
	{"net.ipv6.conf.default.ignore_routes_with_linkdown", "0"},
	{"net.ipv6.conf.default.addr_gen_mode", "0"},
	{reservedPorts, "7"},
}

func TestTheRealLoadersAgreeWithTheModel(t *testing.T) {
	if !lab.InNode(t) {
		return
	}
	sh(t, "ip link add eth0.100 type veth peer name peer")
	for seed := range uint64(randomSets) {
		files := writeRandomFiles(t, rand.New(rand.NewPCG(seed, 0)))
		config := ReadConfig()
		require.Equal(t, sysctlconf.Systemd, config.Loader)
		context := fmt.Sprintf("seed %d\n%s", seed, files)

		values := resetKernel(t)
		requireAgreement(t, values, config.AtBoot, context, "/usr/lib/systemd/systemd-sysctl")
		requireAgreement(t, values, config.OnReload, context, "sysctl", "--system")
		config.Loader = sysctlconf.Procps
		requireAgreement(t, resetKernel(t), config.AtBoot, context, "sysctl", "--system")
	}
}

func resetKernel(t *testing.T) map[string]string {
	values := map[string]string{}
	for _, key := range freshKernel {
		require.Nil(t, Write(key[0], key[1]))
		values[key[0]] = key[1]
	}
	return values
}

// requireAgreement moves values on as the model says, and compares them with what the real loader leaves.
func requireAgreement(t *testing.T, values map[string]string, model func(string) (sysctlconf.Entry, bool), context string, loader ...string) {
	// A loader fails over a broken line, and still applies the others.
	if output, err := exec.Command(loader[0], loader[1:]...).CombinedOutput(); err != nil {
		require.ErrorAs(t, err, new(*exec.ExitError), "%s", output)
	}
	for name, live := range Observe(slices.Collect(maps.Keys(values))) {
		if entry, decided := model(name); decided {
			values[name] = entry.Value
		}
		require.True(t, sysctlconf.SameValue(values[name], live.Value), "%s left %s at %q, not %q; %s", loader, name, live.Value, values[name], context)
	}
}

func pick(random *rand.Rand, choices ...string) string { return choices[random.IntN(len(choices))] }

// writeRandomFiles replaces the node's sysctl files, and describes the new ones.
func writeRandomFiles(t *testing.T, random *rand.Rand) string {
	folders := sysctlconf.Folders[:4]
	for _, folder := range folders {
		require.NoError(t, os.RemoveAll(folder))
		require.NoError(t, os.MkdirAll(folder, 0o755))
	}
	files := map[string]string{sysctlconf.MainFile: randomContent(random)}
	for range 1 + random.IntN(7) {
		name := pick(random, "10-a.conf", "9-b.conf", "99-sysctl.conf", "K8s.conf", "k8s.conf", "zzz.conf", "zzz.conf.bak", ".hidden.conf")
		files[pick(random, folders...)+"/"+name] = pick(random, "-> /dev/null", "-> /gone", "-> "+sysctlconf.MainFile, "folder", "", "", "", "", "", "", "", "")
	}
	var description strings.Builder
	for _, file := range slices.Sorted(maps.Keys(files)) {
		content := files[file]
		if content == "" {
			content = randomContent(random)
		}
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			require.NoError(t, os.Symlink(target, file))
		} else if content == "folder" {
			require.NoError(t, os.Mkdir(file, 0o755))
		} else {
			require.NoError(t, os.WriteFile(file, []byte(content), 0o644))
		}
		fmt.Fprintf(&description, "%s: %q\n", file, content)
	}
	return description.String()
}

func randomContent(random *rand.Rand) string {
	lines := make([]string, 1+random.IntN(6))
	for i := range lines {
		lines[i] = randomLine(random)
	}
	newline := pick(random, "\n", "\n", "\r\n")
	return pick(random, "", "", "", "", "\ufeff") + strings.Join(lines, newline) + pick(random, newline, "")
}

func randomLine(random *rand.Rand) string {
	key, value := freshKernel[random.IntN(len(freshKernel))][0], pick(random, "0", "1", "0", "1", "0x1", "1 # why", "0\t; why", "0 // why", "1 on", "0 1", "1 0 why")
	switch {
	case random.IntN(6) == 0:
		key = pick(random, "net.ipv4.conf.*.forwarding", "net.ipv6.conf.*.forwarding", "net.ipv4.conf.*.arp_ignore", "net.ipv4.conf.eth?/100.arp_ig*", "net.ipv[46].conf.[!a]*.forwarding")
	case key == reservedPorts:
		value = pick(random, "80", "80,30000-32767", "80, 90", "80 # why", "")
	case random.IntN(8) == 0:
		value = pick(random, "yes", "false", "", "1#why", `"1"`)
	}
	key = pick(random, key, key, sysctlconf.Path(key))
	assignment := pick(random, "", "", " ", "\t") + pick(random, "", "", "", "-") + key + pick(random, "=", " = ", "\t=\t") + value
	if random.IntN(4) > 0 {
		return assignment
	}
	return pick(random, "", "#"+assignment, " ;"+assignment, "-"+key, key, key+" "+value, "net.ipv4.tcp_tw_recycle = 0")
}
