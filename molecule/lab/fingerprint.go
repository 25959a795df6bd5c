package lab

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

// volatile matches what changes by itself, by logging in, or by the lab's own doing.
var volatile = regexp.MustCompile(`^(/proc|/sys|/dev|/run|/tmp|/var/tmp|/var/log|/lost\+found|` + scratchDir +
	`|/var/lib/(systemd|sudo|wtmpdb|lastlog)|(/root|/home/[^/]+)/\.ansible)(/|$)`)

// survey reads a list of paths, and describes each of them and their children. Empty fields part its sections.
const survey = `list=$(mktemp) && cat >"$list" || exit
xargs -0ra "$list" sh -c 'find "$@" -maxdepth 1 -printf "%p\0%y %m %U:%G %l\0"' sh 2>/dev/null; printf '\0\0'
xargs -0ra "$list" sh -c 'find "$@" -maxdepth 0 -type f -exec sha256sum -z {} +' sh 2>/dev/null; printf '\0\0'
rm "$list"
grep -rs --exclude=nf_conntrack_count '' /proc/sys/net
`

// surveyModules is for a VM only. A node's modules are this machine's, and change with whatever else runs here.
const surveyModules = `sed 's/ .*//; s/^/module /' /proc/modules`

// Fingerprint lists, a line each, the files whose content, mode or owner differ from those of the
// cached root, the network's sysctls and a VM's loaded modules. A file that was changed and then put
// back is not listed, so equal fingerprints mean equal hosts.
func (m *Machine) Fingerprint() (string, error) {
	touched, err := m.touchedPaths()
	if err != nil {
		return "", err
	}
	touched = slices.DeleteFunc(touched, volatile.MatchString)
	// Some sysctls cannot be read, which is no failure.
	script := survey + "true"
	if m.VM {
		script = survey + surveyModules
	}
	cmd := m.Command("sh", "-c", script)
	cmd.Stdin = strings.NewReader(strings.Join(touched, "\x00"))
	out, err := output(cmd)
	if err != nil {
		return "", err
	}
	seen, kernel := parseSurvey(out)

	changes := map[string]bool{}
	for _, path := range touched {
		if now, exists := seen[path]; exists && now != m.Stack.describe(path) {
			changes["file "+path+" "+now] = true
		}
		for _, child := range m.Stack.children(path) {
			if _, exists := seen[child]; !exists && !volatile.MatchString(child) {
				changes["file "+child+" removed"] = true
			}
		}
	}
	slices.Sort(kernel)
	return strings.Join(append(slices.Sorted(maps.Keys(changes)), kernel...), "\n") + "\n", nil
}

func parseSurvey(out string) (files map[string]string, kernel []string) {
	files = map[string]string{}
	fields := strings.Split(out, "\x00")
	for ; fields[0] != ""; fields = fields[2:] {
		files[fields[0]] = fields[1]
	}
	last := len(fields) - 1
	for _, field := range fields[:last] {
		if digest, path, found := strings.Cut(field, "  "); found {
			files[path] += digest
		}
	}
	return files, strings.Split(strings.TrimSpace(fields[last]), "\n")
}

// touchedPaths holds every path that may have changed, and the folder of every one that is gone.
func (m *Machine) touchedPaths() ([]string, error) {
	if m.VM {
		return m.touchedOnVM()
	}
	upper := m.path("upper")
	var paths []string
	err := filepath.WalkDir(upper, func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, filepath.Join("/", strings.TrimPrefix(path, upper)))
		if os.IsNotExist(err) {
			return nil
		}
		return err
	})
	return paths, err
}

// find returns the file that the cached root shows at a path, or no information if there is none.
func (l layers) find(path string) (string, fs.FileInfo) {
	for _, root := range l.roots() {
		if info, err := os.Lstat(root + path); err == nil {
			// A device is an overlay's note that the file was removed.
			if info.Mode()&fs.ModeCharDevice != 0 {
				break
			}
			return root + path, info
		}
	}
	return "", nil
}

// describe words a file of the cached root as the survey would.
func (l layers) describe(path string) string {
	file, info := l.find(path)
	if info == nil {
		return ""
	}
	kind, content := "d", ""
	if target, err := os.Readlink(file); err == nil {
		kind, content = "l", target
	} else if data, err := os.ReadFile(file); err == nil {
		kind, content = "f", fmt.Sprintf("%x", sha256.Sum256(data))
	}
	stat := info.Sys().(*syscall.Stat_t)
	return fmt.Sprintf("%s %o %d:%d %s", kind, stat.Mode&0o7777, stat.Uid, stat.Gid, content)
}

func (l layers) children(dir string) []string {
	if _, info := l.find(dir); info == nil || !info.IsDir() {
		return nil
	}
	var paths []string
	for _, root := range l.roots() {
		entries, _ := os.ReadDir(root + dir) // Not every layer has the folder.
		for _, entry := range entries {
			path := filepath.Join(dir, entry.Name())
			if _, info := l.find(path); info != nil {
				paths = append(paths, path)
			}
		}
	}
	return paths
}
