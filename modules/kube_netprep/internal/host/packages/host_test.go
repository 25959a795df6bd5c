package packages

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/host/packages/repotest"
	"kube_netprep/molecule/lab"
)

const (
	repoDir = "/srv/lab"
	// deadURL is a closed port on the node's own loopback.
	deadURL = "http://127.0.0.9:9"
	ample   = time.Minute
)

// dialect is how an administrator works with one of the managers that run here for real.
type dialect struct {
	format repotest.Format
	// reset removes all repositories, and add is a script that adds one, given its name and URL.
	reset, add string
	// installFile and version end in a space, for a file or a name.
	refresh, install, installFile, version string
	// audit prints nothing for a sound database.
	audit string
	// domain and message say how it words an unknown name.
	domain, message string
}

func rpmDialect(program, repositories string) dialect {
	return dialect{
		format: repotest.RPM, reset: "mkdir -p " + repositories,
		add:         `printf '[%[1]s]\nname=%[1]s\nbaseurl=%[2]s\ngpgcheck=0\nskip_if_unavailable=0\n' >` + repositories + "/%[1]s.repo",
		installFile: "rpm --install ", version: `rpm --query --queryformat '%{VERSION}-%{RELEASE}' `,
		audit: "rpm --verify --all", domain: program,
	}
}

func dialects() map[string]dialect {
	dnf, zypper := rpmDialect("dnf", "/etc/yum.repos.d"), rpmDialect("zypper", "/etc/zypp/repos.d")
	dnf.refresh, dnf.install, dnf.message = "dnf -y makecache", "dnf -y install ", "No match for argument"
	zypper.refresh, zypper.install, zypper.message = "zypper -n refresh", "zypper -n install ", "No provider of '%s' found."
	dnf5 := dnf
	dnf5.refresh, dnf5.install = "dnf5 -y --refresh makecache", "dnf5 -y install "
	return map[string]dialect{
		"dnf": dnf, "dnf5": dnf5, "zypper": zypper,
		"apt": {
			format: repotest.Deb, reset: "rm -r /etc/apt/sources.list /var/lib/apt/lists/*",
			add:     "echo 'deb [trusted=yes] %[2]s ./' >/etc/apt/sources.list.d/%[1]s.list; echo 'Acquire::Retries 0;' >/etc/apt/apt.conf.d/lab",
			refresh: "apt-get update", install: "apt-get -y install ", installFile: "dpkg --install ",
			version: `dpkg-query --show --showformat '${Version}' `, audit: "dpkg --audit; ls /var/lib/dpkg/updates",
			domain: "libapt-pkg7.0", message: "Unable to locate package %s",
		},
		"pacman": {
			format: repotest.Arch, reset: "echo 'SigLevel = Never' >>/etc/pacman.conf",
			add:     `printf '[%[1]s]\nServer = %[2]s\n' >>/etc/pacman.conf`,
			refresh: "pacman -Sy", install: "pacman --noconfirm -S ", installFile: "pacman --noconfirm -U ",
			version: `v() { pacman -Q "$1" | cut -d' ' -f2; }; v `, audit: "pacman -Dkq; find /var/lib/pacman/db.lck 2>/dev/null || true",
			domain: "pacman", message: "target not found: %s\n",
		},
	}
}

// realHost is the inside of a node whose one repository is a web server in this process.
type realHost struct {
	dialect
	t      *testing.T
	name   string
	server *httptest.Server

	mutex    sync.Mutex
	requests []string
	// stall is the start of the names of files that the server never sends.
	stall string
}

// onRealManagers runs a test on a fresh node for each of the named managers, or for all.
func onRealManagers(t *testing.T, test func(*testing.T, *realHost), only ...string) {
	t.Parallel()
	if only == nil {
		only = sample("apt dnf zypper pacman", "dnf5")
	}
	for _, name := range only {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			layers := lab.With("managers")
			if name == "dnf5" {
				layers = lab.With("managers", "dnf5/forky")
			}
			if !lab.InNode(t, layers) {
				return
			}
			h := &realHost{dialect: dialects()[name], t: t, name: name}
			h.server = httptest.NewServer(h)
			defer h.server.CloseClientConnections()
			h.sh(h.reset)
			if name == "pacman" {
				h.preinstall(plain("filesystem"))
			}
			h.addRepository("lab", h.server.URL)
			test(t, h)
		})
	}
}

// full is set by the build tag of that name.
var full bool

// sample lists the managers that a test always runs on, and those that FULL=1 adds.
func sample(always, whenFull string) []string {
	if full {
		return words(always + " " + whenFull)
	}
	return words(always)
}

func (h *realHost) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.mutex.Lock()
	h.requests = append(h.requests, r.RequestURI)
	stall := h.stall
	h.mutex.Unlock()
	if stall != "" && strings.HasPrefix(filepath.Base(r.URL.Path), stall) {
		<-r.Context().Done()
		return
	}
	// Dates count in whole seconds, and a test publishes twice within one.
	r.Header.Del("If-Modified-Since")
	file, err := os.Open(filepath.Join(repoDir, r.URL.Path))
	if err != nil {
		http.NotFound(w, r)
		return
	}
	defer func() { _ = file.Close() }()
	http.ServeContent(w, r, "", time.Time{}, file)
}

// served returns the requests since the last call.
func (h *realHost) served() []string {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	requests := h.requests
	h.requests = nil
	return requests
}

func (h *realHost) stallOn(prefix string) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.stall = prefix
}

func shell(t *testing.T, script string) string {
	t.Helper()
	out, err := exec.Command("sh", "-ec", script).CombinedOutput()
	require.NoError(t, err, "%s\n%s", script, out)
	return strings.TrimSpace(string(out))
}

func (h *realHost) sh(script string) string {
	h.t.Helper()
	return shell(h.t, script)
}

func (h *realHost) addRepository(name, url string) { h.sh(fmt.Sprintf(h.add, name, url)) }

func (h *realHost) publish(packages ...repotest.Package) {
	h.t.Helper()
	h.sh(h.format.Publish(repoDir, packages...))
}

// offer publishes packages and lets the host know of them.
func (h *realHost) offer(packages ...repotest.Package) {
	h.t.Helper()
	h.publish(packages...)
	h.sh(h.refresh)
	h.served()
}

// preinstall installs packages that no repository has.
func (h *realHost) preinstall(packages ...repotest.Package) {
	h.t.Helper()
	h.sh(h.format.Publish("/srv/old", packages...) + h.installFile + "/srv/old/*-[0-9]*; rm -r /srv/old")
}

// versionOf is empty for a package that is not installed.
func (h *realHost) versionOf(name string) string {
	out, err := exec.Command("sh", "-c", h.version+name).Output()
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(out))
}

func (h *realHost) mustInstall(names ...string) {
	h.t.Helper()
	installed, failed := Install(h.name, names, ample)
	require.Empty(h.t, failed)
	require.Equal(h.t, names, installed)
}

// mustFail returns the reason why a package that may be on offer was not installed.
func (h *realHost) mustFail(name string, timeout time.Duration) string {
	h.t.Helper()
	installed, failed := Install(h.name, []string{name}, timeout)
	require.Empty(h.t, installed)
	require.Contains(h.t, failed, name)
	require.False(h.t, failed[name].Unavailable, failed[name].Reason)
	h.t.Log(failed[name].Reason)
	return failed[name].Reason
}

func plain(name string, requires ...string) repotest.Package {
	return repotest.Package{Name: name, Version: "1-1", Requires: requires}
}

func second(p repotest.Package) repotest.Package {
	p.Version = "2-1"
	return p
}

// gated is a package whose installation, once begun, waits for openGate, and then prints.
func gated() repotest.Package {
	p := plain("gated")
	p.Before = "touch /run/begun; until test -e /run/gate; do sleep 0.05; done; echo going on"
	p.After = "touch /run/finished"
	return p
}

func openGate() { _ = os.WriteFile("/run/gate", nil, 0o644) }

func awaitFile(t *testing.T, path string) {
	t.Helper()
	require.Eventually(t, func() bool {
		_, err := os.Stat(path)
		return err == nil
	}, ample, 20*time.Millisecond, path)
}
