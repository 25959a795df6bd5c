// Package ufw is the model of ufw's configuration: what its files let through, and how our openings are written in
// files and in commands. It touches no machine.
package ufw

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// DefaultsFile holds ufw's default policies.
const DefaultsFile = "/etc/default/ufw"

// Config is ufw's saved configuration.
type Config struct {
	// Defaults are the variables of DefaultsFile.
	Defaults map[string]string
	// Files holds the content of each of RuleFiles by its path.
	Files map[string]string
	// Moved holds the real path of a file that a distribution keeps elsewhere.
	Moved map[string]string
	// Number finds a port or a protocol by its name in /etc/services or /etc/protocols.
	Number func(database, name string) string
}

// File is the path of the rules of one stage, which is "before", "user" or "after".
func File(stage string, ipv6 bool) string {
	if ipv6 {
		return "/etc/ufw/" + stage + "6.rules"
	}
	return "/etc/ufw/" + stage + ".rules"
}

// RuleFiles are all that ufw loads.
var RuleFiles = []string{
	File("before", false), File("user", false), File("after", false), File("before", true), File("user", true), File("after", true),
}

// Chain is the name of one of ufw's chains, such as ufw6-user-input.
func Chain(stage, hook string, ipv6 bool) string {
	if ipv6 {
		return "ufw6-" + stage + "-" + hook
	}
	return "ufw-" + stage + "-" + hook
}

// FiltersIPv6 is false when ufw loads no IPv6 rules. It then drops all IPv6 traffic.
func (c Config) FiltersIPv6() bool { return strings.EqualFold(c.Defaults["IPV6"], "yes") }

// Rules returns the chains that ufw's files make in iptables' filter table, for both IP stacks.
func (c Config) Rules() []rules.Base { return slices.Concat(c.stack(false), c.stack(true)) }

// hooks are those that ufw has chains for.
var hooks = []rules.Hook{rules.Input, rules.Forward, rules.Output}

// table is the chains of one IP stack, by name.
type table struct {
	Config
	ipv6   bool
	chains map[string]*rules.Chain
}

func (t table) chain(name string) *rules.Chain {
	if t.chains[name] == nil {
		t.chains[name] = &rules.Chain{Name: name}
	}
	return t.chains[name]
}

func (t table) add(chain string, added ...*rules.Rule) {
	t.chain(chain).Rules = append(t.chain(chain).Rules, added...)
}

func (c Config) stack(ipv6 bool) (bases []rules.Base) {
	t, home := table{c, ipv6, map[string]*rules.Chain{}}, rules.ChainName{Family: "ip", Table: "filter", Program: "iptables"}
	if ipv6 {
		home.Family, home.Program = "ip6", "ip6tables"
	}
	for _, stage := range []string{"before", "after", "user"} {
		t.read(File(stage, ipv6))
	}
	for _, hook := range hooks {
		base := rules.Base{ChainName: home.Beside(strings.ToUpper(string(hook)))}
		base.Hook, base.DropPolicy, base.Rules = hook, t.frame(hook), t.chain(base.Name)
		if ipv6 && !c.FiltersIPv6() {
			base.Rules.Rules = []*rules.Rule{{Action: rules.Drop, Label: &rules.Label{
				Origin: "IPV6=no in " + DefaultsFile, Undo: words.Script("sed -i -e '/^IPV6=/d' -e '$a IPV6=yes' "+DefaultsFile, "ufw reload"),
			}}}
		}
		bases = append(bases, base)
	}
	return bases
}

// frame adds the rules that ufw makes itself around those of its files, and reports whether the chain's policy drops.
func (t table) frame(hook rules.Hook) (drops bool) {
	name := func(stage string) string { return Chain(stage, string(hook), t.ipv6) }
	jump := func(stage string) *rules.Rule { return &rules.Rule{Action: rules.Jump, Next: t.chain(name(stage))} }
	byDefault := &rules.Rule{Action: rules.Drop, Label: &rules.Label{Origin: "its default policy", Default: true}}
	switch strings.ToUpper(t.Defaults["DEFAULT_"+strings.ToUpper(string(hook))+"_POLICY"]) {
	case "ACCEPT":
		byDefault.Action = rules.Accept
		t.add(name("track"), &rules.Rule{When: []rules.Condition{rules.Is(rules.Protocol, unix.IPPROTO_TCP, unix.IPPROTO_UDP), rules.InState(rules.New)}, Action: rules.Accept})
	case "REJECT":
		// ufw rejects with a rule, which a plugin's later accept does not beat.
		t.add(name("reject"), byDefault)
	}
	t.add(name("skip-to-policy"), byDefault)
	t.add(name("before"), jump("user"))
	if hook != rules.Output {
		t.add(name("user"), &rules.Rule{When: []rules.Condition{rules.While(rules.InPlace, rules.Planned)}, Action: rules.Accept})
	}
	builtIn := t.chain(strings.ToUpper(string(hook)))
	builtIn.Rules = slices.Insert(builtIn.Rules, 0, jump("before"), jump("after"), jump("reject"), jump("track"))
	return byDefault.Action != rules.Accept
}

// read takes the iptables rules that ufw loads, since they say more exactly than its own notes what happens to a packet.
func (t table) read(file string) {
	inFilter, underOurTuple, number := true, false, 0
	lastOfOurs := map[*rules.Chain]*rules.Rule{}
	for line := range strings.Lines(t.Files[file]) {
		if number++; strings.HasPrefix(line, "#") {
			o, _ := t.parse(line)
			underOurTuple = o.From != ""
			continue
		}
		fields := splitQuoted(line)
		if len(fields) == 1 && strings.HasPrefix(line, "*") {
			inFilter = fields[0] == "*filter"
		}
		if !inFilter || len(fields) < 2 || fields[0] != "-A" && fields[0] != "-I" {
			continue
		}
		chain, rule := t.chain(fields[1]), t.rule(fields[2:])
		rule.Label = &rules.Label{Origin: "the rule in " + cmp.Or(t.Moved[file], file) + ":" + strconv.Itoa(number)}
		if underOurTuple || strings.Contains(line, Mark) {
			if rule.When = slices.Insert(rule.When, 0, rules.While(rules.AsFound)); underOurTuple {
				lastOfOurs[chain] = rule
			}
		}
		at := len(chain.Rules)
		if fields[0] == "-I" {
			position, _ := strconv.Atoi(append(fields, "")[2])
			at = min(max(position, 1)-1, at)
		}
		chain.Rules = slices.Insert(chain.Rules, at, rule)
	}
	// New rules of ours join the earlier ones, so a rule that the operator added after them comes too late.
	for chain, last := range lastOfOurs {
		chain.Rules = slices.Insert(chain.Rules, slices.Index(chain.Rules, last), &rules.Rule{When: []rules.Condition{rules.While(rules.InPlace, rules.Planned)}, Action: rules.Accept})
	}
}

// Holds reports whether a rule in one of ufw's base chains is ufw's own.
func Holds(place rules.Place) bool {
	return place.IsPolicy() || place.Origin != "" || strings.HasPrefix(place.Chain.Name, "ufw")
}

// Among returns the kernel's base chains with ufw's saved chains in place of those that it has loaded. Other programs'
// rules keep their places before and after them.
func Among(live, saved []rules.Base) []rules.Base {
	isJump := func(r *rules.Rule) bool { return r.Next != nil && strings.HasPrefix(r.Next.Name, "ufw") }
	loaded, isLoaded := lists.Find(live, func(b rules.Base) bool {
		return b.Table == "filter" && b.OfIPTables() && slices.ContainsFunc(b.Rules.Rules, isJump)
	})
	for _, base := range saved {
		if isLoaded && loaded.IsLegacy() {
			base.Program += "-legacy"
		}
		i := slices.IndexFunc(live, func(b rules.Base) bool { return b.Is(base.ChainName) })
		if i < 0 || !isLoaded {
			live = append(live, base)
			continue
		}
		others := live[i].Rules.Rules
		// ufw's last jumps come after its verdicts on what it knows, so a rule between its jumps stays behind them all.
		at := slices.IndexFunc(others, isJump)
		if at < 0 {
			at = len(others)
		}
		base.DropPolicy = base.DropPolicy || live[i].DropPolicy
		base.Rules = &rules.Chain{Name: base.Name, Rules: slices.Concat(others[:at], base.Rules.Rules, lists.Where(others[at:], func(r *rules.Rule) bool { return !isJump(r) }))}
		live[i] = base
	}
	return live
}
