// Package nftservice finds out whether nftables.service deletes the rules of other programs.
package nftservice

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/format/conffile"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/host/systemd"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

const nftUnit = "nftables.service"

// Observe returns nil unless an enabled nftables.service removes everybody's rules when it starts, reloads or stops.
func Observe(r hostfs.Root) *node.RulesetFlush {
	if !systemd.StartsAtBoot(r, nftUnit) {
		return nil
	}
	flush := &node.RulesetFlush{Program: "/usr/sbin/nft"}
	seen := map[string]bool{}
	for _, command := range commands(r) {
		fields := strings.Fields(command.line)
		if flushCommand.MatchString(command.line) {
			flush.InUnit = append(flush.InUnit, command.place)
		}
		// Each distribution loads a file of its own.
		if i := slices.IndexFunc(fields, func(w string) bool { return w == "-f" || w == "--file" }); command.key == "ExecStart" && i > 0 && i+1 < len(fields) {
			config := conffile.Unquote(fields[i+1])
			flush.Program, flush.Configs = strings.TrimLeft(fields[0], "-+!"), append(flush.Configs, config)
			readRules(r, config, flush, seen)
		}
	}
	if len(flush.InRules)+len(flush.InUnit) == 0 {
		return nil
	}
	return flush
}

var flushCommand = regexp.MustCompile(`flush\s+ruleset(\s+ip6?)?\s*($|[;'"])`)

// command is one Exec line of the unit.
type command struct {
	key, line string
	place     node.Place
}

// commands returns those that count once the drop-ins are applied. An empty line drops the earlier ones of its key.
func commands(r hostfs.Root) []command {
	var all []command
	for _, file := range append([]string{systemd.UnitFile(r, nftUnit)}, r.DropIns(hostfs.Layered("systemd/system/"+nftUnit+".d")...)...) {
		for _, line := range conffile.Unit(r.Text(file)) {
			switch {
			case line.Section != "Service" || !strings.HasPrefix(line.Key, "Exec"):
			case line.Value == "":
				all = slices.DeleteFunc(all, func(c command) bool { return c.key == line.Key })
			default:
				all = append(all, command{line.Key, line.Value, node.Place{File: file, Line: line.Line}})
			}
		}
	}
	return all
}

// readRules notes the flushes and the tables of a file and of those that it includes.
func readRules(r hostfs.Root, file string, flush *node.RulesetFlush, seen map[string]bool) {
	if seen[file] {
		return
	}
	seen[file] = true
	number := 0
	for line := range strings.Lines(r.Text(file)) {
		number++
		if !strings.Contains(line, "flush") && !strings.Contains(line, "include") && !strings.Contains(line, "table") {
			continue
		}
		for _, words := range nftStatements(line) {
			switch table := tableStatement.FindStringSubmatch(strings.Join(words, " ")); {
			case flushesKubernetes(words):
				flush.InRules = append(flush.InRules, node.Place{File: file, Line: number})
			case table != nil:
				flush.Tables = lists.Union(flush.Tables, cmp.Or(table[1], "ip")+" "+table[2])
			case len(words) == 2 && words[0] == "include":
				for _, included := range nftIncludes(r, file, words[1]) {
					readRules(r, included, flush, seen)
				}
			}
		}
	}
}

// tableStatement admits only names that are safe in a command.
var tableStatement = regexp.MustCompile(`^(?:add |create )?table (?:(ip6?|inet|arp|bridge|netdev) )?([\w.-]+)(?: ?\{.*)?$`)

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
