package kmod

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/molecule/lab"
)

const randomSets = 200

var (
	subjects  = []string{"ip_vs_rr", "xt_set", "br_netfilter"}
	mentioned = append([]string{"ip_vs", "nf_conntrack", "ip_set", "x_tables", "bridge", "llc", "dummy"}, subjects...)
)

func TestTheRealModprobeAgreesWithOurReading(t *testing.T) {
	if !lab.InNode(t, lab.With("kernel")) {
		return
	}
	debian := Observe(nil, false).Current.Release
	fakeCommandLine := filepath.Join(t.TempDir(), "cmdline")
	require.NoError(t, os.WriteFile(fakeCommandLine, nil, 0o644))
	// modprobe must not see the modules of the kernel that this node runs on.
	require.NoError(t, exec.Command("sh", "-ec", "mount -t tmpfs none /sys/module; mount --bind "+fakeCommandLine+" "+commandLine).Run())
	needed := map[string][]string{}
	for _, name := range subjects {
		needed[name] = dryRun(debian, name)
		require.Greater(t, len(needed[name]), 1)
	}

	blocked := 0
	for seed := range uint64(randomSets) {
		random := rand.New(rand.NewPCG(seed, 0))
		description := writeRandomRules(t, random)
		arguments := pick(random, "", "", "", "modprobe.blacklist=a,"+spelled(random))
		require.NoError(t, os.WriteFile(fakeCommandLine, []byte("ro "+arguments+"\n"), 0o644))

		kernel := observeKernel(hostfs.Host, debian, nil, readRules(hostfs.Host, arguments), subjects)
		for name, module := range kernel.Modules {
			inserted := dryRun(debian, name)
			stopped := slices.ContainsFunc(needed[name], func(m string) bool { return !slices.Contains(inserted, m) })
			require.Equal(t, stopped, module.State == node.Blocked, "seed %d: %s: %+v; modprobe inserts %s\n%s%s", seed, name, module.Blocks, inserted, description, arguments)
			if stopped {
				blocked++
			}
		}
	}
	require.InDelta(t, 0.5, float64(blocked)/float64(randomSets*len(subjects)), 0.35, "the sets must try both answers")
}

// dryRun returns what a boot would insert: systemd-modules-load applies the blacklist as --use-blacklist does.
func dryRun(release, name string) []string {
	// It fails for "alias m off", which shows as nothing inserted.
	output, _ := exec.Command("modprobe", "--dry-run", "--verbose", "--use-blacklist", "--set-version", release, name).Output()
	var inserted []string
	for line := range strings.Lines(string(output)) {
		words := strings.Fields(line)
		if len(words) > 1 && words[0] == "insmod" {
			module, _, _ := strings.Cut(filepath.Base(words[1]), ".")
			inserted = append(inserted, module)
		} else if i := slices.Index(words, "--ignore-install"); i >= 0 {
			inserted = append(inserted, underscore(words[i+1]))
		}
	}
	return inserted
}

func pick(random *rand.Rand, choices ...string) string { return choices[random.IntN(len(choices))] }

func spelled(random *rand.Rand) string {
	return strings.ReplaceAll(pick(random, mentioned...), "_", pick(random, "_", "-"))
}

// writeRandomRules replaces the node's modprobe.d, and describes the new one.
func writeRandomRules(t *testing.T, random *rand.Rand) string {
	folders := ruleFolders[:4]
	for _, f := range folders {
		require.NoError(t, os.RemoveAll(f))
		require.NoError(t, os.MkdirAll(f, 0o755))
	}
	var description strings.Builder
	for range 1 + random.IntN(6) {
		file := pick(random, folders...) + "/" + pick(random, "10-a.conf", "9-b.conf", "Z.conf", "cis.conf", "cis.conf", "cis.conf.bak", ".hidden.conf")
		require.NoError(t, os.RemoveAll(file))
		content := pick(random, "/dev/null", "/gone", "folder", "", "", "", "", "", "", "", "", "")
		switch content {
		case "":
			newline := pick(random, "\n", "\n", "\n", "\r\n")
			for range 1 + random.IntN(5) {
				content += randomDirective(random) + newline
			}
			require.NoError(t, os.WriteFile(file, []byte(content), 0o644))
		case "folder":
			require.NoError(t, os.Mkdir(file, 0o755))
		default:
			require.NoError(t, os.Symlink(content, file))
		}
		fmt.Fprintf(&description, "%s: %q\n", file, content)
	}
	return description.String()
}

func randomDirective(random *rand.Rand) string {
	name := spelled(random)
	pattern := pick(random, name, name, name, name[:3]+"*", "[!a-h]?_set")
	line := pick(random,
		"blacklist "+pattern, "blacklist "+name+" "+spelled(random), "blacklist",
		"install "+pattern+" /bin/true", "install "+name+" /bin/false # hardening", "install "+name,
		"install "+name+" /sbin/modprobe --ignore-install "+name+" $CMDLINE_OPTS",
		"alias "+pattern+" off", "alias "+name+" "+name+" ", "alias "+name,
		"softdep "+name+pick(random, " pre: veth", " post: veth", " veth", " pre:")+" \ninstall "+name+" /bin/true",
		"options "+name+" a=1", "remove "+name+" /bin/true", "Blacklist "+name)
	line = strings.Replace(line, " ", pick(random, " ", " ", "\t", "  ", " \\\n  "), 1)
	return pick(random, "", "", "", "", "", " ", "\t", "#", " # ", "\ufeff", "# note \\\n") + line
}
