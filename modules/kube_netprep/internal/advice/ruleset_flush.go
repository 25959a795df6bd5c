package advice

import (
	"fmt"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/step"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// nftablesServiceFlush names each place in which nftables.service flushes the ruleset. Its fix makes all of them delete
// only the service's own tables. Disabling the service would not do: it stays active, and an upgrade still restarts it.
func nftablesServiceFlush(h host) []node.Finding {
	flush := h.facts.Neighbours.RulesetFlush
	if flush == nil {
		return nil
	}
	// Naming a table first makes it exist, so that deleting it cannot fail on any release of nft.
	deletes := strings.Join(lists.Map(flush.Tables, func(table string) string { return "table " + table + "; delete table " + table }), "; ")
	var commands []string
	for _, place := range flush.InRules {
		commands = append(commands, words.Command("sed", "-i", "--follow-symlinks", "-E",
			fmt.Sprintf(`%ds/flush\s+ruleset(\s+ip6?)?/%s/`, place.Line, deletes), place.File))
	}
	if len(flush.InUnit) > 0 {
		commands = append(commands, step.PutFile{Path: "/etc/systemd/system/nftables.service.d/zz-kubernetes.conf", After: new(nftablesOverride(flush, deletes))}.Command(),
			"{ [ ! -d /run/systemd/system ] || systemctl daemon-reload; }")
	}
	places := lists.Union(flush.InRules, flush.InUnit...)
	named := lists.Map(places, func(p node.Place) string { return fmt.Sprintf("%s:%d", p.File, p.Line) })
	return []node.Finding{finding.New(finding.RulesetFlushed, places[0].File,
		"nftables.service is enabled and flushes the ruleset in "+words.And(named)+", so each restart or upgrade of it deletes the rules of kube-proxy and the plugin.",
		"make it delete only its own tables, and run: "+words.Script(commands...))}
}

// nftablesOverride replaces what the unit does to reload and to stop, which is where distributions put the flush.
func nftablesOverride(flush *node.RulesetFlush, deletes string) string {
	text := "[Service]\nExecReload=\nExecStop=\nExecStopPost=\n"
	statements := []string{deletes}
	for _, config := range flush.Configs {
		statements = append(statements, `include "`+config+`"`)
	}
	text += "ExecReload=" + words.Command(flush.Program, strings.TrimPrefix(strings.Join(statements, "; "), "; ")) + "\n"
	if deletes != "" {
		text += "ExecStop=" + words.Command(flush.Program, deletes) + "\n"
	}
	return text
}

// firewallReloadFlush warns of a firewall whose reload empties the tables of iptables. kube-proxy and the plugins
// notice and write their rules again, but nothing does so for a hostPort.
func firewallReloadFlush(h host) []node.Finding {
	var findings []node.Finding
	for _, firewall := range h.facts.Neighbours.Firewalls {
		if cause := firewall.ReloadFlushes; cause != nil && (firewall.Running || firewall.Enabled && h.facts.Neighbours.Systemd) {
			findings = append(findings, finding.New(finding.RulesetFlushed, cause.Subject,
				cause.Seen+", so each reload of "+firewall.Name+" empties the tables of iptables. The rules of a hostPort then stay lost until its pod restarts.",
				cause.Fix))
		}
	}
	return findings
}
