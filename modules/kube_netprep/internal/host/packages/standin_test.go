package packages

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// standIn is a manager that Debian 13 does not package: the command lines that it must get, and
// answers in its format.
type standIn struct {
	// The commands lack the names at their end.
	refresh, plan, install string
	// listing has a place for the name of an installed package.
	listing string
	// adds, upgrades and unknown answer the plan for "tool".
	adds, upgrades, unknown string
	// unknownExit is 0 for a manager that passes over an unknown name.
	unknownExit int
	// deadMirror answers a refresh, and locked the install step.
	deadMirror, locked string
}

const rpmLocked = "error: can't create transaction lock on /var/lib/rpm/.rpm.lock (Resource temporarily unavailable)"

// filled is a table as microdnf prints it, with every line as wide as the table.
func filled(lines ...string) (table string) {
	for _, line := range lines {
		table += fmt.Sprintf("%-60s\n", line)
	}
	return table
}

func standIns() map[string]standIn {
	const (
		tolerant = "--assumeyes --setopt=installonly_limit=0 --setopt=*.skip_if_unavailable=1 "
		cached   = "--setopt=metadata_expire=-1 --setopt=*.metadata_expire=-1 "
		dnf5     = "dnf5 " + tolerant + "--setopt=install_weak_deps=0 --setopt=best=0 "
		yum      = "yum " + tolerant + "--debuglevel=2 --setopt=exit_on_lock=1 --color=never "
		microdnf = "microdnf --assumeyes --nobest --setopt=install_weak_deps=0 --setopt=*.skip_if_unavailable=1 "
		row      = " x86_64 2-1 base 5 k\n"
	)
	return map[string]standIn{
		"dnf5": {
			refresh: dnf5 + "--refresh makecache", plan: dnf5 + cached + "install --downloadonly", install: dnf5 + "--cacheonly install",
			listing: "%s",
			adds: "Updating and loading repositories:\nRepositories loaded.\n" +
				"Package Arch Version Repository Size\nInstalling:\n tool" + row + "\nTransaction Summary:\n Installing: 1 package",
			upgrades: "Upgrading:\n lib" + row + "   replacing lib" + row + "Installing:\n tool" + row + "\nTransaction Summary:\n Upgrading: 1 package",
			unknown:  "Failed to resolve the transaction:\nNo match for argument: tool", unknownExit: 1,
			deadMirror: ">>> Curl error (7): Could not connect to server\nMetadata cache created.",
			locked:     "Failed to obtain rpm transaction lock. Another transaction is in progress.",
		},
		"yum": {
			refresh: yum + "--setopt=metadata_expire=0 --setopt=*.metadata_expire=0 makecache fast",
			plan:    yum + cached + "install --downloadonly", install: yum + "--cacheonly install",
			listing:    "%s",
			adds:       "Installing:\n tool" + row + "Installing for dependencies:\n helper" + row + "\nTransaction Summary",
			upgrades:   "Installing:\n tool" + row + "Updating for dependencies:\n lib" + row + "\nTransaction Summary",
			unknown:    "No package tool available.",
			deadMirror: `http://mirror.invalid/repodata/repomd.xml: [Errno 14] curl#7 - "Connection refused"`,
			locked:     "Existing lock /var/run/yum.pid: another copy is running as pid 7.",
		},
		"microdnf": {
			refresh: microdnf + "--refresh makecache", plan: microdnf + "--setopt=tsflags=test --setopt=keepcache=1 install", install: microdnf + "install",
			listing: "%s",
			adds:    filled("Installing:", " tool-2-1.el9.x86_64 base 5 kB") + "Transaction Summary:\n Upgrading: 0 packages",
			upgrades: filled("Installing:", " tool-2-1.el9.x86_64 base 5 kB", "Upgrading:", " lib-2-1.el9.x86_64 base 5 kB",
				"  replacing lib-1-1.el9.x86_64") + "Transaction Summary:",
			unknown: "error: No package matches 'tool'", unknownExit: 1,
			deadMirror: "Skipping refresh of base: cannot update repo 'base': Cannot download repomd.xml",
			locked:     rpmLocked,
		},
		"tdnf": {
			refresh: "tdnf --assumeyes --refresh makecache", plan: "tdnf --assumeyes install --downloadonly", install: "tdnf --assumeyes --cacheonly install",
			listing:    "%s.x86_64    2-1.ph5    @System",
			adds:       "\nInstalling:\ntool" + row + "\nTotal installed size: 5k\nTotal download size: 5k",
			upgrades:   "\nInstalling:\ntool" + row + "\nTotal installed size: 5k\n\nUpgrading:\nlib" + row + "\nTotal installed size: 5k",
			unknown:    "No package \x1b[1m\x1b[30mtool \x1b[0mavailable",
			deadMirror: "Error: Failed to synchronize cache for repo 'base'\nDisabling Repo: 'base'",
			locked:     rpmLocked,
		},
		"apk": {
			refresh: "apk --no-progress update", plan: "apk --no-progress add --simulate", install: "apk --no-progress add",
			listing:  "%s",
			adds:     "(1/1) Installing tool (2-r1)\nOK: 9 MiB in 20 packages",
			upgrades: "(1/2) Upgrading lib (1-r1 -> 2-r1)\n(2/2) Installing tool (2-r1)",
			unknown:  "ERROR: unable to select packages:\n  tool (no such package):\n    required by: world[tool]", unknownExit: 1,
			deadMirror: "WARNING: updating and opening http://mirror.invalid/main: temporary error (try again later)",
			locked:     "ERROR: Unable to lock database: temporary error (try again later)",
		},
	}
}

// answer is what a stand-in does on one call. The call that installs puts "tool" in the database.
type answer struct {
	command, output string
	exit            int
	installs        bool
	// hangs makes it wait for a signal after its output.
	hangs bool
}

// play installs "tool" through a program that gives these answers, and requires that it got these commands.
func (s standIn) play(t *testing.T, name string, answers ...answer) (installed []string, reason string, unavailable bool) {
	t.Helper()
	dir := t.TempDir()
	script := "#!/bin/sh\ncd " + dir + "\ncase \"${0##*/} $*\" in\n" +
		"'rpm --query --all '* | 'tdnf --disablerepo=* list installed' | 'apk --no-network info') exec cat database ;;\nesac\n" +
		"echo \"${0##*/} $*\" >>calls\ncase $(wc -l <calls) in\n"
	var commands []string
	for i, a := range answers {
		commands = append(commands, a.command)
		script += fmt.Sprintf("%d) printf '%%s\\n' %s; ", i+1, lab.Quote(a.output))
		if a.installs {
			script += fmt.Sprintf("echo '"+s.listing+"' >>database; ", "tool")
		}
		if a.hangs {
			script += "exec sleep 100; "
		}
		script += fmt.Sprintf("exit %d ;;\n", a.exit)
	}
	require.NoError(t, os.WriteFile(dir+"/database", fmt.Appendf(nil, s.listing+"\n", "lib"), 0o644))
	for _, program := range []string{name, "rpm"} {
		require.NoError(t, os.WriteFile("/usr/bin/"+program, []byte(script+"esac\nexit 99\n"), 0o755))
	}

	installed, failed := Install(name, words("lib tool"), ample)

	require.Equal(t, strings.Join(commands, "\n"), shell(t, "cat "+dir+"/calls"))
	require.NotContains(t, failed, "lib")
	return installed, failed["tool"].Reason, failed["tool"].Unavailable
}

func TestCommandLinesOfManagersThatCannotRunHere(t *testing.T) {
	t.Parallel()
	if !lab.InNode(t) {
		return
	}
	for name, s := range standIns() {
		plan := answer{command: s.plan + " tool", output: s.adds}
		unknown := answer{command: plan.command, output: s.unknown, exit: s.unknownExit}
		refresh := answer{command: s.refresh}
		install := answer{command: s.install + " tool", installs: true}

		t.Run(name+" refreshes once and waits for the lock", func(t *testing.T) {
			locked := answer{command: install.command, output: s.locked, exit: 1}
			installed, reason, _ := s.play(t, name, unknown, refresh, plan, locked, plan, install)
			require.Equal(t, words("tool"), installed, reason)
		})
		t.Run(name+" tells a dead mirror from an unknown name", func(t *testing.T) {
			_, reason, unavailable := s.play(t, name, unknown, refresh, unknown)
			require.True(t, unavailable, reason)
			_, reason, unavailable = s.play(t, name, unknown, answer{command: s.refresh, output: s.deadMirror}, unknown)
			require.False(t, unavailable)
			require.Contains(t, reason, "a repository could not be refreshed")
		})
		t.Run(name+" upgrades nothing", func(t *testing.T) {
			answers := []answer{{command: plan.command, output: s.upgrades}}
			if name == "dnf5" {
				answers = append(answers, answer{command: s.plan + " --exclude=lib tool", output: "Failed to resolve the transaction:", exit: 1})
			}
			_, reason, _ := s.play(t, name, answers...)
			require.Equal(t, name+" would also upgrade, replace or remove lib, so nothing was installed", reason)
		})
		if name != "apk" {
			t.Run(name+" brings no kernel", func(t *testing.T) {
				answers := []answer{{command: plan.command, output: strings.Replace(s.adds, "tool", "kernel-core", 1)}}
				if name == "dnf5" {
					answers = append(answers, answer{command: s.plan + " --exclude=kernel-core tool", exit: 1})
				}
				_, reason, _ := s.play(t, name, answers...)
				require.Contains(t, reason, "would also install a kernel (kernel-core)")
			})
			t.Run(name+" installs nothing unseen", func(t *testing.T) {
				_, reason, _ := s.play(t, name, answer{command: plan.command, output: "Complete!"})
				require.Contains(t, reason, "could not be read, so nothing was installed")
			})
		}
		t.Run(name+" is not believed without the database", func(t *testing.T) {
			answers := []answer{plan, {command: install.command, output: "Complete!"}}
			if name == "apk" {
				answers = append(answers, refresh, answers[0], answers[1])
			}
			installed, reason, _ := s.play(t, name, answers...)
			require.Empty(t, installed)
			require.Equal(t, name+": Complete!", reason)
		})
	}
}

func TestDnf5IsNotLeftWaitingForItsLock(t *testing.T) {
	t.Parallel()
	if !lab.InNode(t) {
		return
	}
	const notice = "Waiting for a lock on the system repository. The following processes are currently accessing it:\n" +
		"7\tdnf5 --setopt=proxy_password=secret upgrade\nUse the \"--skip-file-locks\" option to bypass the lock."
	s := standIns()["dnf5"]
	plan, install := answer{command: s.plan + " tool", output: s.adds}, s.install+" tool"

	installed, reason, _ := s.play(t, "dnf5", plan, answer{command: install, output: notice, hangs: true}, plan, answer{command: install, installs: true})
	require.Equal(t, words("tool"), installed, reason)

	_, reason, _ = s.play(t, "dnf5", plan, answer{command: install, output: notice + "\nThe disk is full.", exit: 1})
	require.Equal(t, "dnf5: The disk is full.", reason)
}

func TestNamesThatAManagerWouldMisreadNeverReachIt(t *testing.T) {
	t.Parallel()
	if !lab.InNode(t) {
		return
	}
	for _, name := range []string{"socat-", "--purge", "./ipset.deb", "ips*", "ipset=1", "ipset\nsocat-", "ipset socat-", ""} {
		installed, failed := Install("apt", []string{"ipset", name}, ample)
		require.Empty(t, installed)
		require.Len(t, failed, 1)
		require.Equal(t, "no package can have this name", failed[name].Reason)
	}
	require.FileExists(t, "/usr/bin/socat")

	_, failed := Install("", words("ipset"), ample)
	require.Contains(t, failed["ipset"].Reason, "no known package manager")
	_, failed = Install("zypper", words("ipset"), ample)
	require.Contains(t, failed["ipset"].Reason, "executable file not found")
}
