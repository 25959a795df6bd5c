package packages

import (
	"slices"
	"strings"
)

// manager is one package manager: how to recognise it, what to run, and how to read what it prints.
type manager struct {
	name string
	// typed is what an operator would type before package names. Its first word is the program.
	typed string
	// databases are where it records installed packages. One of them must hold something.
	databases []string
	// repositories tells apart the managers that share a database.
	repositories string

	// inventory is a whole command, and listed finds the installed names in its output.
	inventory []string
	listed    pattern

	env []string
	// options come before the arguments of every step. Package names follow those of all steps but refresh.
	options []string
	refresh []string
	// preview prints the transaction. Without one, download does.
	preview []string
	// download fills the cache, so that install needs no network.
	download []string
	install  []string
	// spare gives options that steer the solver away from the named packages.
	spare func(names []string) []string

	read func(output string) transaction
	// hidesUpgrades says that read cannot tell an upgrade from a new package.
	hidesUpgrades bool
	// harmless are exit codes that do not fail a preview or a download.
	harmless []int
	// unknown finds the names that are not on offer.
	unknown pattern
	// unreachable shows a refresh that missed a repository although it exited with 0.
	unreachable pattern
	// busy shows a step that gave up because another process has the lock, or has just emptied the cache on its way out.
	busy pattern
	// waits is the whole notice of a manager that cannot be told to give up on its lock.
	waits pattern
	// locks are files that the holder keeps open, or in which it writes its process ID.
	locks []string
}

func (m manager) program() string { return words(m.typed)[0] }

func words(text string) []string { return strings.Fields(text) }

var (
	rpmDatabases = []string{"/usr/lib/sysimage/rpm", "/var/lib/rpm"}
	rpmLocks     = []string{"/usr/lib/sysimage/rpm/.rpm.lock", "/var/lib/rpm/.rpm.lock"}
	// A package provides its own name. The long forms pin a kernel's package to a release.
	rpmInventory = []string{"rpm", "--query", "--all", "--nodigest", "--nosignature",
		`--queryformat=%{NAME}-%{VERSION}-%{RELEASE}\n%{NAME}-%{VERSION}-%{RELEASE}.%{ARCH}\n[%{PROVIDENAME}\n]`}
)

const (
	yumRepositories = "/etc/yum.repos.d"
	rpmBusy         = `can't create transaction lock .*temporarily unavailable`
	loneWord        = `^(\S+)$`
	// lockedByAnother stands for the output of a manager that was interrupted while it waited.
	lockedByAnother = "another process holds its lock"
	// At a lower level, which a host may have in its configuration, yum and dnf print no table of changes.
	withTable = "--debuglevel=2 "
	// Without a limit of 0, one more kernel package can push the oldest kernel off the host.
	yumOptions = "--assumeyes --setopt=installonly_limit=0 --setopt=*.skip_if_unavailable=1 "
	dnfOptions = yumOptions + "--setopt=install_weak_deps=0 --setopt=best=0 "
	oldLists   = "--setopt=metadata_expire=-1 --setopt=*.metadata_expire=-1 "
	// Otherwise the next dnf to finish deletes the files, even under our install step.
	keptDownload = "--setopt=keepcache=1 "
	// A name that the host's own exclusions hide gets another message, and is on offer.
	dnfUnknown = `^No match for argument: (\S+)`
	aptInstall = "install --no-upgrade --no-install-recommends "
	zypperAdd  = "--no-refresh install --no-recommends --no-force-resolution "
)

func exclude(names []string) []string { return []string{"--exclude=" + strings.Join(names, ",")} }

// managers is in order of precedence. The RPM family is last, because rpm makes a database on any host that has the program.
var managers = []manager{{
	name:      "apt",
	typed:     "apt-get install",
	databases: []string{"/var/lib/dpkg/status"},
	inventory: []string{"dpkg-query", "--show", `--showformat=${db:Status-Status} ${Package}\n`},
	listed:    `^(?:installed|triggers-\w+) (\S+)$`,
	env: words("DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 NEEDRESTART_MODE=l " +
		"APT_LISTCHANGES_FRONTEND=none APT_LISTBUGS_FRONTEND=none"),
	// Without Pattern-Only, an unknown name with a dot in it is tried as a regular expression.
	options: words("--yes --quiet -o APT::Cmd::Pattern-Only=true -o APT::Get::AutomaticRemove=false -o DPkg::Lock::Timeout=0 " +
		"-o Dpkg::Use-Pty=false -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold"),
	refresh:  words("update"),
	preview:  words(aptInstall + "--simulate"),
	download: words(aptInstall + "--no-remove --download-only"),
	// Not --no-download, which fails on a file: repository.
	install:     words(aptInstall + "--no-remove"),
	read:        readApt,
	unknown:     `^E: (?:Unable to locate package (\S+)|Package '(\S+)' has no installation candidate)`,
	unreachable: `^W: (?:Failed to fetch|Some index files failed)`,
	busy:        `Could not get lock|lock (?:is|was) locked by another process`,
	locks:       words("/var/lib/dpkg/lock-frontend /var/lib/dpkg/lock /var/lib/apt/lists/lock /var/cache/apt/archives/lock"),
}, {
	name:          "pacman",
	typed:         "pacman -S",
	databases:     []string{"/var/lib/pacman/local"},
	inventory:     words("pacman --query --quiet"),
	listed:        loneWord,
	options:       words("--sync --noconfirm --color=never"),
	refresh:       words("--refresh"),
	preview:       words("--needed --print --print-format=%n"),
	download:      words("--needed --downloadonly"),
	install:       words("--needed"),
	read:          readNames,
	hidesUpgrades: true,
	unknown:       `^error: target not found: (\S+)`,
	unreachable:   `^error: failed to (?:update|synchronize)`,
	busy:          `unable to lock database`,
	locks:         []string{"/var/lib/pacman/db.lck"},
}, {
	name:      "apk",
	typed:     "apk add",
	databases: words("/lib/apk/db/installed /usr/lib/apk/db/installed"),
	inventory: words("apk --no-network info"),
	listed:    loneWord,
	options:   words("--no-progress"),
	refresh:   words("update"),
	preview:   words("add --simulate"),
	// apk unpacks a package as it arrives, so it has no download step.
	install:     words("add"),
	read:        readApk,
	unknown:     `^\s+(\S+) \((?:no such package|missing)\):\n\s+required by: world\[`,
	unreachable: `^(?:ERROR|WARNING): (?:Ignoring |updating |\w+://)`,
	busy:        `Unable to lock database: .*[Tt]emporar`,
	locks:       words("/lib/apk/db/lock /usr/lib/apk/db/lock"),
}, {
	name:         "zypper",
	typed:        "zypper install",
	databases:    rpmDatabases,
	repositories: "/etc/zypp/repos.d",
	inventory:    rpmInventory,
	listed:       loneWord,
	env:          words("ZYPP_LOCK_TIMEOUT=0"),
	options:      words("--non-interactive"),
	refresh:      words("refresh"),
	download:     words(zypperAdd + "--download-only"),
	install:      words(zypperAdd),
	spare:        func([]string) []string { return words("--capability --solver-focus=Installed") },
	read:         readZypper,
	// It skipped a repository.
	harmless: []int{106},
	unknown:  `^(?:No provider of '(\S+)' found|Package '(\S+)' not found)`,
	busy:     `System management is locked|PackageKit is blocking zypper|` + rpmBusy,
	locks:    slices.Concat(words("/run/zypp.pid"), rpmLocks),
}, {
	name:         "dnf5",
	typed:        "dnf5 install",
	databases:    rpmDatabases,
	repositories: yumRepositories,
	inventory:    rpmInventory,
	listed:       loneWord,
	options:      words(dnfOptions),
	refresh:      words("--refresh makecache"),
	download:     words(oldLists + "install --downloadonly"),
	install:      words("--cacheonly install"),
	spare:        exclude,
	read:         readTable,
	unknown:      dnfUnknown,
	unreachable:  `^>>> |Failed to download metadata|Librepo error`,
	busy:         `Failed to obtain rpm transaction lock|package, cacheonly option is activated|` + lockedByAnother + "|" + rpmBusy,
	waits:        `^Waiting for a lock on the system repository(?s:.*)to bypass the lock\.`,
	locks:        slices.Concat(words("/var/lib/dnf/system-repo.lock /usr/lib/sysimage/libdnf5/system-repo.lock /run/dnf/rpmtransaction.lock"), rpmLocks),
}, {
	name:         "dnf",
	typed:        "dnf install",
	databases:    rpmDatabases,
	repositories: yumRepositories,
	inventory:    rpmInventory,
	listed:       loneWord,
	options:      words(dnfOptions + withTable + "--setopt=strict=1 --setopt=exit_on_lock=1 --color=never"),
	refresh:      words("--refresh makecache"),
	download:     words(oldLists + keptDownload + "install --downloadonly"),
	install:      words("--cacheonly install"),
	spare:        exclude,
	read:         readTable,
	unknown:      dnfUnknown,
	unreachable:  `^Ignoring repositories|Failed to download metadata|^There are no enabled repositories`,
	busy:         `already locked by \d+|Some packages have invalid cache|Cannot open file \S+\.rpm: \[Errno 2\]|` + rpmBusy,
	locks:        slices.Concat(words("/var/lib/dnf/rpmdb_lock.pid /var/cache/dnf/metadata_lock.pid /var/cache/dnf/download_lock.pid"), rpmLocks),
}, {
	name:         "tdnf",
	typed:        "tdnf install",
	databases:    rpmDatabases,
	repositories: yumRepositories,
	// Its hosts may have rpm's library without the program.
	inventory:   words("tdnf --disablerepo=* list installed"),
	listed:      `^(\S+)\.\w+\s+\S+\s+@System`,
	options:     words("--assumeyes"),
	refresh:     words("--refresh makecache"),
	download:    words("install --downloadonly"),
	install:     words("--cacheonly install"),
	read:        readTable,
	unknown:     `^(?:No package (\S+) available|(\S+) package not found or not installed)`,
	unreachable: `^Disabling Repo|Failed to synchronize cache`,
	busy:        rpmBusy,
	locks:       slices.Concat(words("/run/.tdnf-instance-lockfile"), rpmLocks),
}, {
	name:         "yum",
	typed:        "yum install",
	databases:    rpmDatabases,
	repositories: yumRepositories,
	inventory:    rpmInventory,
	listed:       loneWord,
	options:      words(yumOptions + withTable + "--setopt=exit_on_lock=1 --color=never"),
	refresh:      words("--setopt=metadata_expire=0 --setopt=*.metadata_expire=0 makecache fast"),
	download:     words(oldLists + "install --downloadonly"),
	install:      words("--cacheonly install"),
	read:         readTable,
	unknown:      `^No package (\S+) available`,
	unreachable:  `repomd\.xml: \[Errno|^Could not retrieve mirrorlist|^Cannot find a valid baseurl`,
	busy:         `^Existing lock |holding the yum lock|no local cache of \S+\.rpm|` + rpmBusy,
	locks:        slices.Concat(words("/run/yum.pid"), rpmLocks),
}, {
	name:         "microdnf",
	typed:        "microdnf install",
	databases:    rpmDatabases,
	repositories: yumRepositories,
	inventory:    rpmInventory,
	listed:       loneWord,
	options:      words("--assumeyes --nobest --setopt=install_weak_deps=0 --setopt=*.skip_if_unavailable=1"),
	refresh:      words("--refresh makecache"),
	// A test transaction is its only way to download.
	download:    words("--setopt=tsflags=test --setopt=keepcache=1 install"),
	install:     words("install"),
	read:        readTable,
	unknown:     `No package matches '(\S+)'`,
	unreachable: `cannot update repo|Skipping refresh of`,
	busy:        `already locked by|failed to obtain lock|` + rpmBusy,
	locks:       rpmLocks,
}}
