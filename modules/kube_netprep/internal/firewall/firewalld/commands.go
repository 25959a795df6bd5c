package firewalld

import (
	"slices"
	"strconv"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// Commands returns what an operator runs to add the openings to the saved configuration, and to load it.
// With overrule they come ahead of the site's policies too, and not only of its zones.
func Commands(firewall node.HostFirewall, openings []node.Opening, overrule bool) []string {
	var commands []string
	run := func(arguments ...string) {
		program := []string{"firewall-offline-cmd"}
		if firewall.Running {
			program = []string{"firewall-cmd", "--permanent"}
		}
		commands = append(commands, words.Command(append(program, arguments...)...))
	}
	for _, object := range Operators.Objects() {
		held := slices.DeleteFunc(slices.Clone(openings), func(o node.Opening) bool { return Operators.Home(o) != object })
		if len(held) == 0 {
			continue
		}
		isNew := !slices.Contains(firewall.Objects, object.Name)
		each := func(option string) (options []string) {
			for _, o := range held {
				options = append(options, option+"="+Operators.Text(o))
			}
			return options
		}
		switch policy := "--policy=" + object.Name; {
		case object.IsSet():
			if isNew {
				run("--new-ipset="+object.Name, "--type=hash:net", "--family="+family(held[0]))
			}
			run(append([]string{"--ipset=" + object.Name}, each("--add-entry")...)...)
		case held[0].Kind == node.PodZone:
			run(append([]string{"--zone=" + object.Name}, each("--add-source")...)...)
		case firewall.NoPolicies && held[0].Kind == node.ToHost:
			run(each("--add-rich-rule")...)
		case firewall.NoPolicies:
			// The pods' zone forwards their traffic.
		default:
			if isNew {
				run("--new-policy=" + object.Name)
				run(policy, "--add-ingress-zone=ANY")
				run(policy, "--add-egress-zone="+egress(held[0]))
			}
			// A new policy has priority -1 unless it is told otherwise.
			if overrule {
				run(policy, "--set-priority=-32000")
			} else if isNew != held[0].First {
				run(policy, "--set-priority="+strconv.Itoa(priorityOf(held[0].First)))
			}
			run(append([]string{policy}, each("--add-rich-rule")...)...)
		}
	}
	if firewall.Running {
		commands = append(commands, "firewall-cmd --reload")
	}
	return commands
}
