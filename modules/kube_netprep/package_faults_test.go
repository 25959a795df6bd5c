package main_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/host/packages/repotest"
	"kube_netprep/molecule/lab"
)

var packageArgs = lab.Args{"kube_proxy_mode": "nftables", "kube_network_plugin": "none"}

// packageOffline leaves apt with no lists, and a mirror that is a closed port on the node's loopback.
const packageOffline = `rm -r /var/lib/apt/lists/*; echo 'deb [trusted=yes] http://127.0.0.1:9 ./' >/etc/apt/sources.list
	echo 'Acquire::Retries 0;' >/etc/apt/apt.conf.d/lab`

// packageTraced also returns the command lines of the package programs that the run started.
func packageTraced(h *lab.Host, args lab.Args) (lab.Result, string) {
	r := h.Apply(args, "strace", "-f", "--seccomp-bpf", "-e", "trace=execve", "-o", "/tmp/trace", "-s", "200")
	return r, h.Sh(`grep -E 'execve\("[^"]*/(apt-get|dpkg-query)"' /tmp/trace || true`)
}

// packageRefusal requires a failed install that left the host unprepared, and returns its finding.
func packageRefusal(t *testing.T, h *lab.Host, args lab.Args) lab.Finding {
	t.Helper()
	r := h.Apply(args)
	require.Equal(t, []string{"package_failed"}, r.Codes("error"), r.Raw)
	assert.True(t, r.Failed)
	assert.False(t, r.Changed || r.Ready, r.Raw)
	assert.Equal(t, "0", h.Sh("cat /proc/sys/net/ipv4/ip_forward"))
	return r.Finding("package_failed")
}

// packageHoldLock starts an installation that lasts until /run/gate exists, and returns apt's process ID.
func packageHoldLock(h *lab.Host) string {
	slow := repotest.Package{Name: "slow", Version: "1-1", Before: "touch /run/begun; until test -e /run/gate; do sleep 0.05; done"}
	h.Sh(repotest.Deb.Publish("/srv/slow", slow))
	return h.Sh("apt-get -y install /srv/slow/slow-1-1.deb >/dev/null 2>&1 & echo $!; timeout 60 sh -c 'until test -e /run/begun; do sleep 0.05; done'")
}

// packageReplaceNFTables offers p in place of Debian's nftables.
func packageReplaceNFTables(h *lab.Host, p repotest.Package) {
	p.Name, p.Version, p.Tree = "nftables", "1-1", "/tmp/tree"
	h.Sh("install -D /bin/true /tmp/tree/usr/sbin/nft; rm /srv/debian/nftables_* /var/lib/apt/lists/_srv*\n" + repotest.Deb.Publish("/srv/debian", p))
}

func TestAHeldDpkgLockIsAwaitedAndThenNamed(t *testing.T) {
	t.Parallel()
	h := lab.Node(t)
	holder := packageHoldLock(h)

	start := time.Now()
	finding := packageRefusal(t, h, packageArgs.With(lab.Args{"package_timeout": 2}))
	assert.GreaterOrEqual(t, time.Since(start), 2*time.Second)
	assert.Contains(t, finding.Message, "process "+holder+" (apt-get) holds /var/lib/dpkg/lock")

	h.Sh("(sleep 1; touch /run/gate) >/dev/null 2>&1 &")
	r := h.MustApply(packageArgs)
	assert.Equal(t, []string{"nftables"}, r.Acted("package"))
	assert.True(t, r.Ready)
}

func TestListsAreRefreshedOnceAndOnlyForAnInstallThatNeedsIt(t *testing.T) {
	t.Parallel()
	h := lab.Node(t)
	h.Sh("rm -r /var/lib/apt/lists/*")

	r, started := packageTraced(h, packageArgs.With(lab.Args{"_ansible_check_mode": true}))
	assert.Equal(t, []string{"nftables"}, r.Acted("package"))
	assert.Empty(t, started, "check mode")

	r, started = packageTraced(h, packageArgs)
	assert.Equal(t, []string{"nftables"}, r.Acted("package"), r.Raw)
	assert.Equal(t, 1, strings.Count(started, `"update"`), started)

	r, started = packageTraced(h, packageArgs.With(lab.Args{"kube_version": "1.31"}))
	assert.Equal(t, []string{"conntrack"}, r.Acted("package"), r.Raw)
	assert.NotContains(t, started, `"update"`)
}

func TestWithoutANetworkToolsThatExistAreEnough(t *testing.T) {
	t.Parallel()
	h := lab.Node(t, lab.With("tools"))
	h.Sh(packageOffline)
	r, started := packageTraced(h, packageArgs.With(lab.Args{"kube_network_plugin": "calico", "kube_version": "1.31"}))
	assert.True(t, r.Ready, r.Raw)
	assert.Empty(t, started)

	assert.True(t, h.Apply(packageArgs, "env", "PATH=/nowhere").Ready, "sbin is off PATH")
}

func TestWithoutANetworkTheFindingListsWhatToStage(t *testing.T) {
	t.Parallel()
	h := lab.Node(t)
	args := packageArgs.With(lab.Args{"kube_version": "1.31"})
	h.Sh("cp /etc/apt/sources.list /run; " + packageOffline)

	finding := packageRefusal(t, h, args)
	assert.Contains(t, finding.Message, "a repository could not be refreshed")
	assert.Contains(t, finding.Message, "Connection refused")

	h.Sh("socat TCP-LISTEN:9,bind=127.0.0.1,fork EXEC:'sleep 600' >/dev/null 2>&1 & " + lab.Until("ss -Hltn | grep -q ':9 '"))
	finding = packageRefusal(t, h, args.With(lab.Args{"package_timeout": 1}))
	assert.Contains(t, finding.Message, "timed out after 1 s")

	_, command, found := strings.Cut(finding.Fix, "with: ")
	require.True(t, found, finding.Fix)
	h.Sh("cp /run/sources.list /etc/apt; apt-get update; " + command + " -y")
	r := h.MustApply(args)
	assert.Empty(t, r.Acted("package"))
	assert.True(t, r.Ready)
}

func TestUnmanagedAndImmutableHostsAreWarnedAndPrepared(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		script, says string
		args         lab.Args
	}{
		"unmanaged":     {"true", "manage_packages is false", lab.Args{"manage_packages": false}},
		"OSTree":        {"touch /run/ostree-booted", "OSTree", nil},
		"read-only usr": {"mount --bind -o ro /usr /usr", "/usr is read-only", nil},
		"no manager":    {"rm /usr/bin/apt-get", "no package manager", nil},
	} {
		t.Run(name, func(t *testing.T) {
			h := lab.Node(t)
			h.Sh(c.script)
			args := packageArgs.With(c.args)

			r, started := packageTraced(h, args)
			assert.Empty(t, started)
			require.Equal(t, []string{"package_missing"}, r.Codes("warning"), r.Raw)
			assert.Contains(t, r.Finding("package_missing").Message, c.says)
			assert.Contains(t, r.Finding("package_missing").Fix, "nftables")
			assert.True(t, r.Changed && r.Ready && r.Verified, r.Raw)
			assert.Equal(t, "1", h.Sh("cat /proc/sys/net/ipv4/ip_forward"))
			assert.False(t, h.MustApply(args).Changed)
		})
	}
}

func TestAWaivedPackageFailureLetsTheRestHappen(t *testing.T) {
	t.Parallel()
	h := lab.Node(t)
	h.Sh(packageOffline)
	args := packageArgs.With(lab.Args{"ignore_findings": []string{"package_failed"}})

	r := h.MustApply(args)
	assert.Equal(t, "info", r.Finding("package_failed").Severity)
	assert.True(t, r.Changed)
	assert.False(t, r.Ready)
	assert.Empty(t, r.Acted("package"))
	assert.Equal(t, "1", h.Sh("cat /proc/sys/net/ipv4/ip_forward"))

	r = h.MustApply(args)
	assert.False(t, r.Changed || r.Ready, r.Raw)
}

func TestAPackageThatIsNotOnOfferIsToldInEnglish(t *testing.T) {
	t.Parallel()
	h := lab.Node(t)
	h.Sh("rm /srv/debian/conntrack_* /var/lib/apt/lists/_srv*\n" + repotest.Deb.Publish("/srv/debian"))
	h.Sh("mv /usr/bin/apt-get /usr/bin/apt-get.real")
	h.WriteFile("/usr/bin/apt-get", "#!/bin/sh\nenv | grep -E '^(LANG|LC_)' | sort >/run/locale\nexec apt-get.real \"$@\"\n")

	r := h.Apply(packageArgs.With(lab.Args{"kube_version": "1.31"}), "env", "LANGUAGE=de", "LANG=de_DE.UTF-8", "LC_MESSAGES=de_DE.UTF-8")

	require.Equal(t, []string{"package_failed"}, r.Codes("error"), r.Raw)
	assert.Equal(t, "conntrack", r.Finding("package_failed").Subject)
	assert.Contains(t, r.Finding("package_failed").Message, "Unable to locate package conntrack")
	assert.False(t, r.Changed)
	assert.Equal(t, "LANG=C\nLC_ALL=C", h.Sh("cat /run/locale"))
}

func TestARunKilledWhileDpkgUnpacksIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	h := lab.Node(t)
	packageReplaceNFTables(h, repotest.Package{Before: "kill -KILL $(cat /run/module.pid); sleep 1; echo going on"})

	out, err := h.ModuleCommand(packageArgs, "sh", "-c", `echo $$ >/run/module.pid; exec "$@"`, "sh").Output()
	require.Error(t, err)
	require.Empty(t, out)

	assert.True(t, h.MustApply(packageArgs).Ready)
	h.Sh("apt-get -o DPkg::Lock::Timeout=60 install")
	assert.Equal(t, "installed", h.Sh(`dpkg --audit; dpkg-query --show --showformat '${db:Status-Status}' nftables`))
}

func TestAHalfDoneInstallIsAChange(t *testing.T) {
	t.Parallel()
	h := lab.Node(t)
	packageReplaceNFTables(h, repotest.Package{Requires: []string{"libnftnl11"}, Before: "echo the script gave up; exit 1"})

	r := h.Apply(packageArgs)

	require.Equal(t, []string{"package_failed"}, r.Codes("error"), r.Raw)
	assert.Contains(t, r.Finding("package_failed").Message, "the script gave up")
	assert.Contains(t, h.Sh("dpkg-query --show libnftnl11"), "libnftnl11")
	assert.True(t, r.Changed)
}
