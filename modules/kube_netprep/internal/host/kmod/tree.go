package kmod

import (
	"bufio"
	"bytes"
	"io"
	"path"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
)

// treeFolders hold a module tree for each release. The last two are NixOS's.
var treeFolders = []string{
	"/lib/modules",
	"/usr/lib/modules",
	"/run/booted-system/kernel-modules/lib/modules",
	"/run/current-system/kernel-modules/lib/modules",
}

// tree is what the index of one release says about the modules that were looked up.
type tree struct {
	root hostfs.Root
	// folder is empty when the release has none.
	folder                   string
	hasIndex, hasBuiltinList bool

	builtin map[string]bool
	// files holds each module's own file, and then those of all its dependencies.
	files   map[string][]string
	present map[string]bool
}

func openTree(root hostfs.Root, release string) *tree {
	t := &tree{root: root, builtin: map[string]bool{}, files: map[string][]string{}, present: map[string]bool{}}
	if release == "" {
		return t
	}
	var folders []string
	for _, parent := range treeFolders {
		folders = append(folders, parent+"/"+release)
	}
	t.folder = root.First(folders...)
	return t
}

// lookUp reads the index once, and keeps only the lines of these modules.
func (t *tree) lookUp(names []string) {
	wanted := make(map[string]bool, len(names))
	for _, name := range names {
		wanted[name] = true
	}
	var name []byte
	t.hasBuiltinList = t.eachLine("modules.builtin", func(line []byte) {
		if name = appendModuleName(name[:0], line); wanted[string(name)] {
			t.builtin[string(name)] = true
		}
	})
	t.hasIndex = t.eachLine("modules.dep", func(line []byte) {
		file, dependencies, _ := bytes.Cut(line, []byte(":"))
		if name = appendModuleName(name[:0], file); wanted[string(name)] && !t.lists(string(name)) {
			t.files[string(name)] = append([]string{string(file)}, strings.Fields(string(dependencies))...)
		}
	})
}

func (t *tree) lists(name string) bool { return len(t.files[name]) > 0 }

// onDisk looks at the files too: an index outlives what somebody deleted.
func (t *tree) onDisk(name string) bool {
	return t.lists(name) && !slices.ContainsFunc(t.files[name], func(file string) bool { return !t.has(file) })
}

func (t *tree) has(file string) bool {
	present, known := t.present[file]
	if !known {
		place := file
		if !path.IsAbs(file) {
			place = t.folder + "/" + file
		}
		present = t.root.Exists(place)
		t.present[file] = present
	}
	return present
}

func (t *tree) dependencies(name string) []string {
	if !t.lists(name) {
		return nil
	}
	var names []string
	for _, file := range t.files[name][1:] {
		names = append(names, string(appendModuleName(nil, []byte(file))))
	}
	return names
}

// softDependencies returns the softdep lines that the modules themselves declare.
func (t *tree) softDependencies() []directive {
	if t.folder == "" {
		return nil
	}
	file := t.folder + "/modules.softdep"
	return parseDirectives(file, t.root.Text(file))
}

// aliases returns the module behind each of the names that is an alias.
func (t *tree) aliases(names []string) map[string]string {
	targets := map[string]string{}
	t.eachLine("modules.alias", func(line []byte) {
		// Nearly all lines are device patterns.
		if bytes.IndexByte(line, '*') >= 0 {
			return
		}
		if fields := strings.Fields(underscore(string(line))); len(fields) == 3 && slices.Contains(names, fields[1]) {
			targets[fields[1]] = fields[2]
		}
	})
	return targets
}

// eachLine reports whether it read the whole of one of the tree's files.
func (t *tree) eachLine(name string, visit func(line []byte)) bool {
	whole := false
	if t.folder != "" {
		t.root.Stream(t.folder+"/"+name, func(file io.Reader) { whole = scanLines(file, visit) })
	}
	return whole
}

// scanLines reports whether it got to the end. A line is valid only during the call of visit.
func scanLines(file io.Reader, visit func(line []byte)) bool {
	const bufferSize, longestLine = 32 << 10, 1 << 20
	lines := bufio.NewScanner(file)
	lines.Buffer(make([]byte, bufferSize), longestLine)
	for lines.Scan() {
		visit(lines.Bytes())
	}
	return lines.Err() == nil
}

// appendModuleName appends "a_b" for "kernel/net/a-b.ko.xz". It runs for every line of an index, so it reuses a buffer.
func appendModuleName(buffer, file []byte) []byte {
	for _, c := range file[bytes.LastIndexByte(file, '/')+1:] {
		switch c {
		case '.':
			return buffer
		case '-':
			c = '_'
		}
		buffer = append(buffer, c)
	}
	return buffer
}
