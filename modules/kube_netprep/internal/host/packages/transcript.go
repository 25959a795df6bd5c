package packages

import (
	"regexp"
	"slices"
	"strings"
)

// pattern is a regular expression whose ^ and $ match at each line. It is compiled on use, so that
// a run that installs nothing pays nothing. The empty pattern matches nothing.
type pattern string

func (p pattern) compile() *regexp.Regexp { return regexp.MustCompile("(?m)" + string(p)) }

func (p pattern) matches(text string) bool { return p != "" && p.compile().MatchString(text) }

// captures returns, for each match, what its groups caught.
func (p pattern) captures(text string) []string {
	var caught []string
	for _, match := range p.compile().FindAllStringSubmatch(text, -1) {
		caught = append(caught, strings.Join(match[1:], ""))
	}
	return caught
}

// transaction is what a manager says that it is about to do.
type transaction struct {
	added []string
	// altered are installed packages that it would upgrade, downgrade, replace or remove.
	altered []string
	// unreadable says that it has work to do and that none was understood, so it may do anything.
	unreadable bool
}

// kernelImage matches the packages that hold a kernel, and not those with its modules or headers.
const kernelImage pattern = `^(?:kernel[\d.]*(?:-(?:uek|rt|64k|16k|debug|lt|ml|default|azure|kvmsmall))*(?:-core|-base)?` +
	`|linux-image-.+|linux(?:-(?:lts|zen|hardened|rt|virt|rpi|esx|aws|secure))?)$`

func readApt(output string) transaction {
	return transaction{
		added:   pattern(`^Inst (\S+) \(`).captures(output),
		altered: pattern(`^(?:Inst (\S+) \[|(?:Remv|Purg) (\S+))`).captures(output),
	}
}

func readApk(output string) transaction {
	const step = `^\( *\d+/\d+\) `
	return transaction{
		added:   pattern(step + `Installing ([^\s@]+)`).captures(output),
		altered: pattern(step + `(?:Upgrading|Downgrading|Replacing|Purging) ([^\s@]+)`).captures(output),
	}
}

func readNames(output string) transaction {
	return transaction{added: pattern(loneWord).captures(output)}
}

func readZypper(output string) transaction {
	list := func(verbs pattern) []string {
		return words(strings.Join((`^The following .*packages? \w+ going to be (?:` + verbs + `):\n((?: .*\n)+)`).captures(output), " "))
	}
	return transaction{added: list("installed"), altered: list("upgraded|downgraded|reinstalled|REMOVED")}
}

// readTable reads the table that yum and its descendants print: a heading for each kind of change, then a row for each package.
func readTable(output string) transaction {
	table, _, _ := strings.Cut(output, "Transaction Summary")
	// dnf5 begins with this line, which looks like yum's heading for upgrades.
	table = strings.ReplaceAll(table, "Updating and loading repositories:", "")
	// microdnf gives the version with the name, and others add the architecture to a replaced package.
	suffix := pattern(`(?:-[^-]+-[^-]+)?\.(?:noarch|x86_64(?:_v\d)?|i686|aarch64|ppc64le|s390x|riscv64)$`).compile()
	bare := func(names []string) []string {
		for i, name := range names {
			names[i] = suffix.ReplaceAllString(name, "")
		}
		return names
	}
	rows := func(verbs pattern) []string {
		sections := (`^(?:` + verbs + `)[a-z ]*:\n((?:.*[^:\n]\n)+)`).captures(table)
		return pattern(`^ ?(\S+)`).captures(strings.Join(sections, ""))
	}
	replaced := pattern(`^ +replacing +(\S+)`).captures(table)
	planned := transaction{
		added:   bare(rows("Installing")),
		altered: bare(slices.Concat(rows("Upgrading|Updating|Downgrading|Reinstalling|Removing|Obsoleting"), replaced)),
	}
	planned.unreadable = len(planned.added)+len(planned.altered) == 0 && !pattern(`^Nothing to do`).matches(output)
	return planned
}

// lastLines is the end of a manager's output on one line, without the passwords of mirrors and proxies.
func lastLines(output string) string {
	const maxLines, maxBytes = 8, 1500
	var kept []string
	for line := range strings.Lines(pattern(`://[^/\s]+@`).compile().ReplaceAllString(output, "://***@")) {
		if line = strings.Join(words(line), " "); line != "" {
			kept = append(kept, line)
		}
	}
	text := strings.Join(kept[max(0, len(kept)-maxLines):], " | ")
	return strings.ToValidUTF8(text[max(0, len(text)-maxBytes):], "")
}
