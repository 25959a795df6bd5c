package system

import (
	"path"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/node"
)

const nftUnit = "nftables.service"

// rulesetFlush finds the line with which an enabled nftables.service removes everybody's rules.
func (r root) rulesetFlush() *node.Place {
	unit := r.First(layered("systemd/system/" + nftUnit)...)
	// A masked unit is an empty one, and so loads nothing.
	if unit == "" || !r.unitEnabled(nftUnit) {
		return nil
	}
	seen := map[string]bool{}
	for _, file := range r.nftConfigs(unit) {
		if place := r.findFlush(file, seen); place != nil {
			return place
		}
	}
	return nil
}

func (r root) unitEnabled(unit string) bool {
	const units = "/etc/systemd/system/"
	return slices.ContainsFunc(r.list(units), func(name string) bool {
		return (path.Ext(name) == ".wants" || path.Ext(name) == ".requires") && r.link(units+name+"/"+unit) != ""
	})
}

// nftConfigs returns the files that the unit loads. Each distribution has its own.
func (r root) nftConfigs(unit string) []string {
	var configs []string
	for _, file := range append([]string{unit}, r.dropIns(layered("systemd/system/"+nftUnit+".d")...)...) {
		for _, line := range parseINI(r.Text(file)) {
			if line.section != "Service" || line.key != "ExecStart" {
				continue
			}
			words := strings.Fields(line.value)
			if len(words) == 0 {
				configs = nil
			}
			if i := slices.IndexFunc(words, func(w string) bool { return w == "-f" || w == "--file" }); i >= 0 && i+1 < len(words) {
				configs = append(configs, unquote(words[i+1]))
			}
		}
	}
	return configs
}

func (r root) findFlush(file string, seen map[string]bool) *node.Place {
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
			for _, included := range r.nftIncludes(file, words[1]) {
				if place := r.findFlush(included, seen); place != nil {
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
func (r root) nftIncludes(from, pattern string) []string {
	if path.IsAbs(pattern) {
		return r.glob(path.Clean(pattern))
	}
	if files := r.glob(path.Join(path.Dir(from), pattern)); len(files) > 0 {
		return files
	}
	return r.glob(path.Join("/etc", pattern))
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
