package ruleset

import (
	"errors"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/nfnl"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/xtables"
)

// legacyTables holds the tables of the legacy back end that have been read, by the name of a chain without a name.
type legacyTables map[rules.ChainName]legacyTable

type legacyTable struct {
	*xtables.Table
	chains map[string]xtables.Chain
}

var legacyPriorities = map[string]int{"raw": -300, "mangle": -150, "nat": -100, "security": 50}

// read returns the built-in chains. The table nat can be huge, and is read only with small.
func (l legacyTables) read(small bool) (bases []rules.ChainName, err error) {
	for _, family := range []xtables.Family{xtables.IPv4, xtables.IPv6} {
		// Reading a table that this does not list would create it.
		names, _ := os.ReadFile(strings.Replace(family.TablesFile, "/proc/", "/proc/thread-self/", 1))
		for _, name := range slices.Sorted(strings.FieldsSeq(string(names))) {
			if name == "nat" && !small {
				continue
			}
			table, unread := family.Read(name)
			if unread != nil {
				// With IPv6 off, its tables hold nothing.
				if !errors.Is(unread, unix.EAFNOSUPPORT) {
					err = unread
				}
				continue
			}
			home := rules.ChainName{Family: family.Name, Table: name, Program: family.Name + "tables-legacy"}
			l[home] = legacyTable{table, map[string]xtables.Chain{}}
			for _, c := range table.Chains {
				if l[home].chains[c.Name] = c; c.BuiltIn {
					base := home.Beside(c.Name)
					base.Hook, base.Priority, base.DropPolicy, base.Translates = rules.Hook(strings.ToLower(c.Name)), legacyPriorities[name], c.Drops, name == "nat"
					bases = append(bases, base)
				}
			}
		}
	}
	return bases, err
}

func (l legacyTables) close() {
	for _, table := range l {
		table.Close()
	}
}

// list writes the rules of a chain as the other back end would, so that one reader serves both.
func (l legacyTables) list(chain rules.ChainName) (messages []nfnl.Attributes) {
	table := l[chain.Beside("")]
	for rule := range table.Rules(table.chains[chain.Name]) {
		var all nfnl.Attributes
		add := func(name string, data nfnl.Attributes) {
			all = all.With(unix.NFTA_LIST_ELEM, nfnl.Attributes{}.WithText(unix.NFTA_EXPR_NAME, name).With(unix.NFTA_EXPR_DATA, data))
		}
		for _, use := range slices.Insert(rule.Extensions, 0, xtables.Extension{Name: rules.LegacyHeader, Options: rule.Header}) {
			kind := "match"
			if use.Target {
				kind = "target"
			}
			add(kind, nfnl.Attributes{}.WithText(unix.NFTA_MATCH_NAME, use.Name).WithNumber(unix.NFTA_MATCH_REV, uint32(use.Revision)).With(unix.NFTA_MATCH_INFO, use.Options))
		}
		code, decides := legacyVerdicts[rule.Verdict]
		if rule.Jump != "" {
			if code, decides = unix.NFT_JUMP, true; rule.Goto {
				code = unix.NFT_GOTO
			}
		}
		if decides {
			verdict := nfnl.Attributes{}.WithNumber(unix.NFTA_VERDICT_CODE, uint32(code)).WithText(unix.NFTA_VERDICT_CHAIN, rule.Jump)
			add("immediate", nfnl.Attributes{}.With(unix.NFTA_IMMEDIATE_DATA, nfnl.Attributes{}.With(unix.NFTA_DATA_VERDICT, verdict)))
		}
		messages = append(messages, nfnl.Attributes{}.With(unix.NFTA_RULE_EXPRESSIONS, all))
	}
	return messages
}

var legacyVerdicts = map[string]int32{"DROP": rules.VerdictDrop, "ACCEPT": rules.VerdictAccept, "RETURN": unix.NFT_RETURN}
