package sysctl

import (
	"os"
	"path/filepath"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/format/sysctlconf"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
)

// ReadConfig returns the host's sysctl files without our own. One that cannot be read is left to hostfs.TakeGaps.
func ReadConfig() sysctlconf.Config { return readConfig(hostfs.Host) }

func readConfig(root hostfs.Root) sysctlconf.Config {
	config := sysctlconf.Config{Loader: loader(root)}
	for _, folder := range sysctlconf.Folders {
		for _, name := range root.Names(folder, ".conf") {
			if file := folder + "/" + name; file != sysctlconf.OwnFile {
				config.Files = append(config.Files, sysctlconf.File{Path: file, Entries: readEntries(root, file)})
			}
		}
	}
	if root.Exists(sysctlconf.MainFile) {
		config.Files = append(config.Files, sysctlconf.File{Path: sysctlconf.MainFile, Entries: readEntries(root, sysctlconf.MainFile)})
	}
	if strings.EqualFold(variable(root.Text("/etc/ufw/ufw.conf"), "ENABLED"), "yes") {
		config.Firewall = readEntries(root, variable(root.Text("/etc/default/ufw"), "IPT_SYSCTL"))
	}
	return config
}

func readEntries(root hostfs.Root, file string) []sysctlconf.Entry {
	editable := editablePath(root, file)
	if editable == sysctlconf.OwnFile || os.SameFile(root.Stat(file), root.Stat(sysctlconf.OwnFile)) {
		return nil
	}
	return sysctlconf.Parse(editable, root.Text(file))
}

// editablePath follows a link that stays in /etc, such as 99-sysctl.conf. What lies elsewhere is a package's to change.
func editablePath(root hostfs.Root, file string) string {
	if !strings.HasPrefix(file, "/etc/") {
		return file
	}
	target, err := filepath.EvalSymlinks(root.Path(file))
	if name, inEtc := strings.CutPrefix(target, root.Path("/etc/")); err == nil && inEtc {
		return "/etc/" + name
	}
	return file
}

// loader tells which program applies the files at boot. It must work in an image, where nothing runs.
func loader(root hostfs.Root) sysctlconf.Loader {
	initProgram, err := filepath.EvalSymlinks(root.Path("/sbin/init"))
	switch {
	case filepath.Base(initProgram) == "systemd":
		return sysctlconf.Systemd
	case root.Exists("/etc/alpine-release"):
		return sysctlconf.BusyBox
	case root.Exists("/run/systemd/system"):
		return sysctlconf.Systemd
	case err != nil && root.First("/usr/lib/systemd/systemd-sysctl", "/lib/systemd/systemd-sysctl") != "":
		return sysctlconf.Systemd
	}
	return sysctlconf.Procps
}

// variable returns the last value of a one-word shell variable.
func variable(script, name string) string {
	var value string
	for line := range strings.Lines(script) {
		if rest, assigned := strings.CutPrefix(strings.TrimSpace(line), name+"="); assigned {
			word, _, _ := strings.Cut(strings.ReplaceAll(rest, "\t", " "), " ")
			value = strings.Trim(word, `"'`)
		}
	}
	return value
}
