package packages

import (
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestInstallsWhatIsMissingAndUpgradesNothing(t *testing.T) {
	onRealManagers(t, func(t *testing.T, h *realHost) {
		h.preinstall(plain("lib"), plain("old"))
		h.offer(second(plain("lib")), second(plain("old")), plain("helper"), plain("tool", "lib", "helper"))

		installed, failed := Install(h.name, words("old tool tool"), ample)

		require.Empty(t, failed)
		require.Equal(t, words("tool"), installed)
		for _, name := range words("tool helper lib old") {
			require.Equal(t, "1-1", h.versionOf(name), name)
		}
		for _, request := range h.served() {
			require.Regexp(t, `/(tool|helper)-1-1`, request, "lists that serve are not refreshed")
		}

		installed, failed = Install(h.name, words("old tool"), ample)
		require.Empty(t, installed)
		require.Empty(t, failed)
		require.Empty(t, h.served())
	})
}

func TestRefreshesAbsentAndStaleLists(t *testing.T) {
	onRealManagers(t, func(t *testing.T, h *realHost) {
		h.publish(plain("first"), plain("moved"))
		h.mustInstall("first")

		h.sh("rm -rf " + repoDir + "/moved-* " + repoDir + "/entries/moved-*")
		h.publish(second(plain("moved")))
		h.mustInstall("moved")
		require.Equal(t, "2-1", h.versionOf("moved"))

		h.publish(plain("new"))
		h.mustInstall("new")
	})
}

func TestNamesWhatIsNotOnOfferAndInstallsNothing(t *testing.T) {
	onRealManagers(t, func(t *testing.T, h *realHost) {
		h.offer(plain("tool"), plain("near1miss"))
		h.sh(h.refresh + map[string]string{"dnf": " --refresh"}[h.name])
		oneRefresh := h.served()

		installed, failed := Install(h.name, words("near.miss tool gone"), ample)

		require.Empty(t, installed)
		require.Len(t, failed, 2)
		require.True(t, failed["gone"].Unavailable, failed)
		require.True(t, failed["near.miss"].Unavailable, failed)
		require.Empty(t, h.versionOf("tool"))
		require.NotEmpty(t, oneRefresh)
		require.ElementsMatch(t, oneRefresh, h.served())
	})
}

func TestDeadMirrorIsNotAnUnknownName(t *testing.T) {
	onRealManagers(t, func(t *testing.T, h *realHost) {
		h.offer(plain("listed"))
		h.server.Close()
		for _, name := range words("listed unlisted") {
			reason := h.mustFail(name, ample)
			require.Contains(t, reason, "a repository could not be refreshed")
			require.Contains(t, reason, "127.0.0.1")
		}
	})
}

func TestBrokenUnrelatedRepositoryIsTolerated(t *testing.T) {
	onRealManagers(t, func(t *testing.T, h *realHost) {
		h.publish(plain("tool"))
		h.addRepository("broken", deadURL)
		if h.name == "pacman" {
			// It resolves nothing until each repository has been read once.
			h.sh("mkdir -p /var/lib/pacman/sync; tar -czf /var/lib/pacman/sync/broken.db -T /dev/null")
		}
		h.mustInstall("tool")
		require.Contains(t, h.mustFail("elsewhere", ample), "a repository could not be refreshed")
	})
}

func TestRefusesToAlterOtherPackagesOrBringAKernel(t *testing.T) {
	onRealManagers(t, func(t *testing.T, h *realHost) {
		kernel := map[string]string{"apt": "linux-image-6.8.0-31-generic", "dnf": "kernel-core", "dnf5": "kernel-core", "zypper": "kernel-default", "pacman": "linux"}[h.name]
		usurper := plain("usurper")
		usurper.Displaces = "old"
		h.preinstall(plain("lib"), plain("old"))
		h.offer(second(plain("lib")), plain("greedy", "lib >= 2"), usurper, plain(kernel), plain("driver", kernel))

		require.Contains(t, h.mustFail("greedy", ample), "would also upgrade, replace or remove lib,")
		require.Contains(t, h.mustFail("driver", ample), "would also install a kernel ("+kernel+")")
		require.Regexp(t, "remove old,|in conflict", h.mustFail("usurper", ample))

		require.Equal(t, "1-1", h.versionOf("lib"))
		require.Equal(t, "1-1", h.versionOf("old"))
		require.Empty(t, h.versionOf(kernel))
	})
}

func TestAQuietConfigurationHidesNoKernel(t *testing.T) {
	onRealManagers(t, func(t *testing.T, h *realHost) {
		h.offer(plain("kernel-core"), plain("driver", "kernel-core"))
		h.sh("echo debuglevel=0 >>/etc/dnf/dnf.conf")
		require.Contains(t, h.mustFail("driver", ample), "would also install a kernel (kernel-core)")
	}, sample("dnf", "dnf5")...)
}

func TestTakesTheBuildThatFitsWhatIsInstalled(t *testing.T) {
	onRealManagers(t, func(t *testing.T, h *realHost) {
		h.preinstall(plain("lib"))
		h.offer(second(plain("lib")), plain("tool", "lib = 1"), second(plain("tool", "lib = 2")))
		h.mustInstall("tool")
		require.Equal(t, "1-1", h.versionOf("tool"))
		require.Equal(t, "1-1", h.versionOf("lib"))
	}, "dnf", "zypper")
}

func TestKernelPackageIsPinnedToItsRelease(t *testing.T) {
	onRealManagers(t, func(t *testing.T, h *realHost) {
		const extra = "kernel-modules-extra"
		pinned := func(build string) string { return extra + "-6.12.0-" + build + ".el10." + h.sh("uname -m") }
		h.sh("echo installonly_limit=2 >/tmp/limit; sed -i '/installonly_limit/d; /main/r /tmp/limit' /etc/dnf/dnf.conf")
		for _, build := range words("53 54 55 99") {
			core, modules := plain("kernel-core"), plain(extra, "kernel-core = 6.12.0-"+build+".el10")
			core.Version, core.Provides = "6.12.0-"+build+".el10", []string{"installonlypkg(kernel)"}
			modules.Version, modules.Provides = core.Version, []string{"installonlypkg(kernel-module)"}
			h.publish(core, modules)
		}
		h.offer(plain("iptables-nft", extra))
		h.sh(h.installFile + repoDir + "/kernel-core-6.12.0-5*")

		h.mustInstall("iptables-nft", pinned("54"), pinned("53"))
		h.mustInstall(pinned("55"))
		require.Equal(t, []string{pinned("53"), pinned("54"), pinned("55")}, words(h.sh("rpm -q "+extra+" | sort")))
		require.Len(t, words(h.sh("rpm -q kernel-core")), 3)

		_, failed := Install(h.name, []string{pinned("52")}, ample)
		require.True(t, failed[pinned("52")].Unavailable, failed)
		require.Contains(t, h.mustFail(pinned("99"), ample), "install a kernel (kernel-core)")
	}, sample("dnf", "dnf5")...)
}

func TestHostsOwnExclusionHoldsAndIsNamed(t *testing.T) {
	onRealManagers(t, func(t *testing.T, h *realHost) {
		h.offer(plain("kernel-modules-extra"))
		h.sh("echo 'exclude=kernel*' >>/etc/dnf/dnf.conf")
		require.Contains(t, h.mustFail("kernel-modules-extra", ample), "exclude filtering")
	}, "dnf")
}

func TestFailureIsJudgedByTheDatabase(t *testing.T) {
	onRealManagers(t, func(t *testing.T, h *realHost) {
		bad := plain("bad")
		bad.Before = "echo the script gave up; exit 1"
		worse := bad
		worse.Name, worse.Requires = "worse", words("lib")
		h.offer(bad, worse, plain("lib"))

		for _, name := range words("bad worse") {
			installed, failed := Install(h.name, []string{name}, ample)
			require.Empty(t, installed)
			require.Contains(t, failed[name].Reason, name)
			require.Empty(t, h.versionOf(name))
			require.Equal(t, name == "worse", failed[name].Partial, "only a dependency that stays is a change")
		}
	}, sample("apt", "dnf zypper")...)
}

// catalog is a gettext catalog with one message.
func catalog(t *testing.T, message, translation string) []byte {
	const magic, headerSize, textStart = 0x950412de, 28, 44
	head, err := binary.Append(nil, binary.LittleEndian, []uint32{
		magic, 0, 1, headerSize, headerSize + 8, 0, 0,
		uint32(len(message)), textStart, uint32(len(translation)), uint32(textStart + len(message) + 1),
	})
	require.NoError(t, err)
	return append(head, message+"\x00"+translation+"\x00\x00"...)
}

func TestAnotherLanguageHasNoEffect(t *testing.T) {
	onRealManagers(t, func(t *testing.T, h *realHost) {
		h.offer(plain("tool"))
		const messages = "/usr/share/locale/de/LC_MESSAGES/"
		h.sh("cp -r /usr/lib/locale/C.utf8 /usr/lib/locale/de_DE.utf8; mkdir -p " + messages)
		require.NoError(t, os.WriteFile(messages+h.domain+".mo", catalog(t, h.message, "unbekannt "+strings.ToLower(h.message)), 0o644))
		for name, value := range map[string]string{"LANGUAGE": "de", "LANG": "de_DE.utf8", "LC_ALL": "de_DE.utf8"} {
			require.NoError(t, os.Setenv(name, value))
		}
		require.Contains(t, h.sh(h.install+"gone || true"), "unbekannt")

		_, failed := Install(h.name, words("gone"), ample)
		require.True(t, failed["gone"].Unavailable, failed)
	}, sample("apt dnf", "zypper pacman")...)
}

func TestProxyIsUsedAndItsPasswordKept(t *testing.T) {
	onRealManagers(t, func(t *testing.T, h *realHost) {
		const mirror = "http://mirror.invalid"
		h.sh("sed -i 's," + h.server.URL + "," + mirror + ",' $(grep -rl " + h.server.URL + " /etc/apt /etc/yum.repos.d /etc/zypp /etc/pacman.conf 2>/dev/null)")
		require.NoError(t, os.Setenv("http_proxy", strings.Replace(h.server.URL, "//", "//ops:secret@", 1)))
		h.publish(plain("tool"))

		h.mustInstall("tool")
		require.True(t, slices.ContainsFunc(h.served(), func(uri string) bool { return strings.HasPrefix(uri, mirror) }))

		h.server.Close()
		require.NotContains(t, h.mustFail("other", ample), "secret")
	}, sample("apt pacman", "dnf zypper")...)
}

func TestScriptsGetNoInputAndNoRestartsAndTheSystemPath(t *testing.T) {
	onRealManagers(t, func(t *testing.T, h *realHost) {
		tool := plain("tool")
		tool.After = `cat; echo "$NEEDRESTART_SUSPEND $DEBIAN_FRONTEND" >/run/seen`
		h.offer(tool)
		require.NoError(t, os.Setenv("PATH", "/usr/bin"))
		h.mustInstall("tool")
		require.Equal(t, "1 noninteractive", h.sh("cat /run/seen"))
	}, "apt")
}

func TestWorksInABareChroot(t *testing.T) {
	onRealManagers(t, func(t *testing.T, h *realHost) {
		h.publish(plain("tool"))
		h.sh("mkdir /run/image; mount --bind / /run/image; mount --bind /dev /run/image/dev")
		if h.name == "pacman" {
			// It reads the mount table to check for space.
			h.sh("mount -t proc -o ro proc /run/image/proc")
		}
		installer := installerProcess(h.name, "tool", "chroot", "/run/image")
		out, err := installer.CombinedOutput()
		require.NoError(t, err, string(out))
		require.Equal(t, "1-1", h.versionOf("tool"))
	}, sample("apt", "dnf zypper pacman")...)
}

const installerVariable = "INSTALLER"

// installerProcess calls Install in a process of its own.
func installerProcess(manager, name string, wrapper ...string) *exec.Cmd {
	argv := slices.Concat(wrapper, os.Args[:1])
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = append(os.Environ(), installerVariable+"="+manager+" "+name)
	return cmd
}

func TestMain(m *testing.M) {
	order := words(os.Getenv(installerVariable))
	if len(order) == 0 {
		os.Exit(m.Run())
	}
	if _, failed := Install(order[0], order[1:], time.Minute); len(failed) > 0 {
		fmt.Println(failed)
		os.Exit(1)
	}
}
