package kmod

import (
	"bytes"
	"compress/gzip"
	"io"
	"sync"

	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// building is what a kernel's configuration does with a symbol.
type building int

const (
	unmentioned building = iota
	leftOut
	asModule
	builtIn
)

// config is the part of a kernel's configuration that tells of the modules we know, by symbol without "CONFIG_".
type config map[string]building

func readConfig(root hostfs.Root, release, treeFolder string, isRunning bool) config {
	var options config
	if isRunning {
		root.Stream("/proc/config.gz", func(file io.Reader) {
			if plain, err := gzip.NewReader(file); err == nil {
				options = parseConfig(plain)
			}
		})
	}
	files := []string{"/boot/config-" + release}
	if treeFolder != "" {
		files = append(files, treeFolder+"/config")
	}
	for _, name := range files {
		if len(options) == 0 {
			root.Stream(name, func(file io.Reader) { options = parseConfig(file) })
		}
	}
	return options
}

// parseConfig returns nil for a file that breaks off, where a missing symbol would prove nothing.
func parseConfig(file io.Reader) config {
	options := config{}
	wanted := wantedSymbols()
	whole := scanLines(file, func(line []byte) {
		setting, isSetting := bytes.CutPrefix(bytes.TrimPrefix(line, []byte("# ")), []byte("CONFIG_"))
		end := bytes.IndexByte(setting, '=')
		if end < 0 {
			end = bytes.IndexByte(setting, ' ')
		}
		if !isSetting || end < 0 || !wanted[string(setting[:end])] {
			return
		}
		how := leftOut
		if line[0] != '#' {
			switch string(bytes.TrimSpace(setting[end:])) {
			case "=y":
				how = builtIn
			case "=m":
				how = asModule
			}
		}
		options[string(setting[:end])] = how
	})
	if !whole {
		return nil
	}
	return options
}

var wantedSymbols = sync.OnceValue(func() map[string]bool {
	wanted := map[string]bool{netfilterMenu: true, networkMenu: true}
	for _, table := range []map[string]string{netfilterSymbols, networkSymbols, formerSymbols, supersedingSymbols} {
		for _, symbol := range table {
			wanted[symbol] = true
		}
	}
	return wanted
})

// module returns the state of a module that has no file.
func (c config) module(name string) node.Module {
	switch c.building(name) {
	case builtIn:
		return node.Module{State: node.Builtin}
	case asModule:
		return node.Module{State: node.Absent}
	case leftOut:
		return node.Module{State: node.Absent, NotBuilt: true}
	default:
		return node.Module{State: node.Unknown}
	}
}

// building returns what the configuration does with a module. It omits a symbol that the kernel is too old or too new
// for, or whose dependencies are off, so within a menu that it covers an unmentioned symbol is left out.
func (c config) building(name string) building {
	symbol, menu := netfilterSymbols[name], netfilterMenu
	if symbol == "" {
		symbol, menu = networkSymbols[name], networkMenu
	}
	superseded := c[supersedingSymbols[name]] != unmentioned
	former, hasFormer := formerSymbols[name]
	switch {
	case symbol == "":
		return unmentioned
	case superseded && !hasFormer:
		return leftOut
	case c[symbol] != unmentioned:
		return c[symbol]
	case !superseded && c[former] != unmentioned:
		return c[former]
	case c[menu] != unmentioned:
		return leftOut
	}
	return unmentioned
}

func isKnown(name string) bool { return netfilterSymbols[name] != "" || networkSymbols[name] != "" }
