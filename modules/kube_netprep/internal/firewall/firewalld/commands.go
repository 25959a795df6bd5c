package firewalld

import (
	"slices"
	"strconv"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// overrulingPriority comes ahead of the policies that sites write.
const overrulingPriority = -32000

// Commands returns what an operator runs to add the openings to the saved configuration, and to load it.
// With overrule they come ahead of the site's policies too, and not only of its zones.
func Commands(firewall node.HostFirewall, openings []node.Opening, overrule bool) []string {
	var commands []string
	run := func(arguments ...string) { commands = append(commands, saving(firewall, arguments...)) }
	objects := Operators.objects(openings)
	for _, object := range Operators.Objects() {
		content, needed := objects[object]
		isPolicy := object.Directory == Policies
		if !needed || firewall.NoPolicies && isPolicy && object != Operators.input() {
			// Without policies, the pods' zone forwards their traffic and the rules go into the default zone.
			continue
		}
		kind := map[string]string{Services: "service", Zones: "zone", Policies: "policy"}[object.Directory]
		which, settings := []string{"--" + kind + "=" + object.Name}, content.Settings()
		switch {
		case firewall.NoPolicies && isPolicy:
			which, settings = nil, map[string][]string{"rich_rules": settings["rich_rules"]}
		case object.Directory != Zones && !slices.Contains(firewall.Objects, object.Name):
			run("--new-" + kind + "=" + object.Name)
		case isPolicy && object != Operators.bans():
			// An earlier fix made the policy with its zones.
			settings = map[string][]string{"rich_rules": settings["rich_rules"]}
		}
		if priority := number(content.get("priority")); isPolicy && which != nil {
			if overrule {
				priority += overrulingPriority
			}
			run(which[0], "--set-priority="+strconv.Itoa(priority))
		}
		for _, key := range []string{"ingress_zones", "egress_zones", "sources", "interfaces", "ports", "protocols", "rich_rules"} {
			// Old releases take only one kind of option in a call.
			var options []string
			for _, value := range settings[key] {
				if key == "ports" {
					value = strings.Replace(value, " ", "/", 1)
				}
				options = append(options, "--add-"+strings.ReplaceAll(strings.TrimSuffix(key, "s"), "_", "-")+"="+value)
			}
			if options != nil {
				run(slices.Concat(which, options)...)
			}
		}
	}
	if firewall.Running {
		commands = append(commands, "firewall-cmd --reload")
	}
	return commands
}

// saving is a command that changes the saved configuration.
func saving(firewall node.HostFirewall, arguments ...string) string {
	if firewall.Running {
		return words.Command(append([]string{"firewall-cmd", "--permanent"}, arguments...)...)
	}
	return words.Command(append([]string{"firewall-offline-cmd"}, arguments...)...)
}

// OutgoingCommands returns what an operator runs to let the host send. Only a policy can stop that, so these come ahead of the site's.
func OutgoingCommands(firewall node.HostFirewall, openings []node.Opening) (commands []string) {
	const name = string(Operators) + "-out"
	run := func(argument string) { commands = append(commands, saving(firewall, "--policy="+name, argument)) }
	if !slices.Contains(firewall.Objects, name) {
		commands = append(commands, saving(firewall, "--new-policy="+name))
		run("--set-priority=" + strconv.Itoa(overrulingPriority))
		run("--add-ingress-zone=HOST")
		run("--add-egress-zone=ANY")
	}
	for _, o := range openings {
		rule := element("rule", "family", "ipv"+o.Stack())
		if !o.FromAnywhere() {
			rule = rule.with(element("destination", "address", o.SourceText()))
		}
		if o.BySet = true; o.Protocol != node.AnyProtocol {
			rule = rule.with(Operators.entry(o))
		}
		run("--add-rich-rule=" + richText(rule.with(element("accept"))))
	}
	if firewall.Running {
		commands = append(commands, "firewall-cmd --reload")
	}
	return commands
}
