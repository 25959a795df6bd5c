package kmod

import (
	"maps"
	"path"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/node"
)

const commandLine = "/proc/cmdline"

// ruleFolders hold modprobe's configuration. A file masks those of the same name in later folders.
var ruleFolders = []string{"/etc/modprobe.d", "/run/modprobe.d", "/usr/local/lib/modprobe.d", "/usr/lib/modprobe.d", "/lib/modprobe.d"}

// The commands that bear on whether a module loads. The last is the kernel's own, which nothing gets around.
const (
	aliasCommand     = "alias"
	blacklistCommand = "blacklist"
	installCommand   = "install"
	softdepCommand   = "softdep"
	kernelBlacklist  = "module_blacklist"
)

// directive is a line of modprobe.d, or one name of a list on the kernel command line.
type directive struct {
	command string
	// module is spelled with underscores. Outside the blacklists it is a pattern.
	module   string
	argument string
	file     string
	line     int
	text     string
}

// rules are a host's directives by command, in the order that modprobe reads them.
type rules map[string][]directive

func readRules(root hostfs.Root, kernelArguments string) rules {
	files := map[string]string{}
	for _, folder := range ruleFolders {
		for _, name := range root.Names(folder, ".conf") {
			if files[name] != "" || name[0] == '.' {
				continue
			}
			if info := root.Stat(folder + "/" + name); info != nil && !info.IsDir() {
				files[name] = folder + "/" + name
			}
		}
	}
	var directives []directive
	for _, name := range slices.Sorted(maps.Keys(files)) {
		directives = append(directives, parseDirectives(files[name], root.Text(files[name]))...)
	}
	r := rules{}
	for _, d := range append(directives, parseCommandLine(kernelArguments)...) {
		r[d.command] = append(r[d.command], d)
	}
	return r
}

// blocks returns every line that keeps a boot from loading a module. modprobe's blacklist and aliases apply only to the
// name that is asked for; an install command and the kernel's blacklist also stop a dependency.
func (r rules) blocks(name string, dependencies []string, declaredSoftdeps func() []directive) []node.Block {
	var blocks []node.Block
	add := func(module string, directives []directive) {
		for _, d := range directives {
			blocks = append(blocks, node.Block{Module: module, File: d.file, Line: d.line, Directive: d.text})
		}
	}
	if aliases := r.aliasesOf(name); !slices.ContainsFunc(aliases, func(d directive) bool { return d.argument == name }) {
		add(name, aliases)
	}
	add(name, allFor(r[blacklistCommand], name))
	for _, module := range append([]string{name}, dependencies...) {
		add(module, allFor(r[kernelBlacklist], module))
		// modprobe runs the first install command, so each takes over when those before it are removed.
		installs := allFor(r[installCommand], module)
		if wrapper := slices.IndexFunc(installs, func(d directive) bool { return loads(d.argument, module) }); wrapper >= 0 {
			installs = installs[:wrapper]
		}
		if len(installs) > 0 && !hasSoftdep(slices.Concat(r[softdepCommand], declaredSoftdeps()), module) {
			add(module, installs)
		}
	}
	return blocks
}

func (r rules) aliasesOf(name string) []directive { return allFor(r[aliasCommand], name) }

func allFor(directives []directive, module string) []directive {
	var applying []directive
	for _, d := range directives {
		if d.appliesTo(module) {
			applying = append(applying, d)
		}
	}
	return applying
}

func firstFor(directives []directive, module string) (directive, bool) {
	if i := slices.IndexFunc(directives, func(d directive) bool { return d.appliesTo(module) }); i >= 0 {
		return directives[i], true
	}
	return directive{}, false
}

func (d directive) appliesTo(module string) bool {
	if d.command == blacklistCommand || d.command == kernelBlacklist || !strings.ContainsAny(d.module, "*?[") {
		return d.module == module
	}
	matched, err := path.Match(strings.ReplaceAll(d.module, "[!", "[^"), module)
	return err == nil && matched
}

// hasSoftdep reports whether a module has soft dependencies, which make modprobe ignore its install command.
func hasSoftdep(directives []directive, module string) bool {
	d, _ := firstFor(directives, module)
	words := strings.Fields(d.argument)
	isHeading := func(word string) bool { return word == "pre:" || word == "post:" }
	start := slices.IndexFunc(words, isHeading)
	return start >= 0 && slices.ContainsFunc(words[start:], func(word string) bool { return !isHeading(word) })
}

// loads reports whether an install command is a wrapper that does load its module, as firewalld's for nf_conntrack.
func loads(script, module string) bool {
	script, _, _ = strings.Cut(script, " #")
	for command := range strings.FieldsFuncSeq(script, func(r rune) bool { return strings.ContainsRune(";&|(){", r) }) {
		var bypasses, names, modprobe bool
		for word := range strings.FieldsSeq(command) {
			word = strings.Trim(word, `"'}`)
			name := string(appendModuleName(nil, []byte(word)))
			shortOption := strings.HasPrefix(word, "-") && !strings.HasPrefix(word, "--")
			modprobe = modprobe || name == "modprobe"
			bypasses = bypasses || name == "insmod" || modprobe && (word == "--ignore-install" || shortOption && strings.Contains(word, "i"))
			names = names || name == module || word == "$MODPROBE_MODULE"
		}
		if bypasses && names {
			return true
		}
	}
	return false
}
