// Package nftservice finds out whether nftables.service deletes the rules of other programs.
package nftservice

import (
	"path"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/conffile"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/host/systemd"
	"kube_netprep/modules/kube_netprep/internal/node"
)

const nftUnit = "nftables.service"

// Observe finds the line with which an enabled nftables.service removes everybody's rules.
func Observe(r hostfs.Root) *node.Place {
	unit := r.First(hostfs.Layered("systemd/system/" + nftUnit)...)
	// A masked unit is an empty one, and so loads nothing.
	if unit == "" || !systemd.Enabled(r, nftUnit) {
		return nil
	}
	seen := map[string]bool{}
	for _, file := range nftConfigs(r, unit) {
		if place := findFlush(r, file, seen); place != nil {
			return place
		}
	}
	return nil
}

// nftConfigs returns the files that the unit loads. Each distribution has its own.
func nftConfigs(r hostfs.Root, unit string) []string {
	var configs []string
	for _, file := range append([]string{unit}, r.DropIns(hostfs.Layered("systemd/system/"+nftUnit+".d")...)...) {
		for _, line := range conffile.INI(r.Text(file)) {
			if line.Section != "Service" || line.Key != "ExecStart" {
				continue
			}
			words := strings.Fields(line.Value)
			if len(words) == 0 {
				configs = nil
			}
			if i := slices.IndexFunc(words, func(w string) bool { return w == "-f" || w == "--file" }); i >= 0 && i+1 < len(words) {
				configs = append(configs, conffile.Unquote(words[i+1]))
			}
		}
	}
	return configs
}

func findFlush(r hostfs.Root, file string, seen map[string]bool) *node.Place {
	if seen[file] {
		return nil
	}
	seen[file] = true
	number := 0
	for line := range strings.Lines(r.Text(file)) {
		number++
		if !strings.Contains(line, "flush") && !strings.Contains(line, "include") {
			continue
		}
		for _, words := range nftStatements(line) {
			if flushesKubernetes(words) {
				return &node.Place{File: file, Line: number}
			}
			if len(words) != 2 || words[0] != "include" {
				continue
			}
			for _, included := range nftIncludes(r, file, words[1]) {
				if place := findFlush(r, included, seen); place != nil {
					return place
				}
			}
		}
	}
	return nil
}

// flushesKubernetes is true for a flush of all families, or of one that kube-proxy has its tables in.
func flushesKubernetes(words []string) bool {
	return len(words) >= 2 && words[0] == "flush" && words[1] == "ruleset" && (len(words) == 2 || words[2] == "ip" || words[2] == "ip6")
}

// nftIncludes looks for a relative path where nft does: beside the including file, then in /etc.
func nftIncludes(r hostfs.Root, from, pattern string) []string {
	if path.IsAbs(pattern) {
		return r.Glob(path.Clean(pattern))
	}
	if files := r.Glob(path.Join(path.Dir(from), pattern)); len(files) > 0 {
		return files
	}
	return r.Glob(path.Join("/etc", pattern))
}

// nftStatements splits a line into statements, and those into words. A quoted string is one word.
func nftStatements(line string) [][]string {
	var statements [][]string
	var words []string
	for i, part := range strings.Split(line, `"`) {
		if quoted := i%2 == 1; quoted {
			words = append(words, part)
			continue
		}
		code, _, commented := strings.Cut(part, "#")
		for j, piece := range strings.Split(code, ";") {
			if j > 0 {
				statements, words = append(statements, words), nil
			}
			words = append(words, strings.Fields(piece)...)
		}
		if commented {
			break
		}
	}
	return append(statements, words)
}
