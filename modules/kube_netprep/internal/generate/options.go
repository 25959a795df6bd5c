package main

import (
	"fmt"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/ansible"
	"kube_netprep/modules/kube_netprep/internal/spec"
)

func optionsPage(options, result *spec.Schema) string {
	p := newPage("Options and result")
	p.add("`schemas/options.json` and `schemas/result.json` define these. `ansible-doc kube_netprep` shows them with examples.",
		"## Options",
		"The role takes each option from the variable `kube_netprep_<option>`, else from the mapping `kube_netprep_options`. "+
			"One that is marked † also comes from kubespray's variable of the same name.")
	p.table("Option", "Type", "Default", "Meaning")
	for _, option := range options.Properties {
		name, meaning := code(option.Name), meaningOf(option)
		if option.Kubespray {
			name += " †"
		}
		if option.Name == "ignore_findings" {
			meaning = option.Description + " [Findings](findings.md) lists the codes."
		}
		p.row(name, typeOf(option), defaultOf(option), meaning)
	}

	p.add("## How values are read", options.Description)
	p.table("Type", "Also accepted")
	p.row("bool", "`yes`, `no`, `on`, `off`, `1`, `0`, `y`, `n`, `t`, `f`, in any letter case")
	p.row("int", "`\"300\"`, `300.0`")
	p.row("list", "`a,b`, one value, and the text `['a', 'b']`. In an ad-hoc command `network_tunnels=[]` is the empty list")
	p.row("`additional_sysctl`", "`{vm.swappiness: 1}`, and the text `vm.swappiness=1 net.ipv4.tcp_rmem='4096 131072 6291456'`")
	p.add("Bad arguments fail the task with every problem in `msg`, one to a line, and change nothing. " +
		fmt.Sprintf("Arguments past %d MiB, %d levels or %d items in a list are refused at once.",
			ansible.MaxBytes>>20, ansible.MaxDepth, ansible.MaxItems))

	p.add("## Result", result.Description)
	p.table("Key", "Type", "Meaning")
	for _, key := range result.Properties {
		p.row(code(key.Name), typeOf(key), strings.Join(append([]string{key.Description}, valuesOf(key)...), " "))
	}
	return p.String()
}

func typeOf(schema *spec.Schema) string {
	if schema.Items != nil {
		return "list of " + schema.Items.AnsibleType()
	}
	return schema.AnsibleType()
}

func defaultOf(option *spec.Schema) string {
	switch {
	case option.Default != nil:
		return code(option.Default)
	case option.Unset != "":
		return option.Unset
	}
	return "none"
}

func meaningOf(option *spec.Schema) string {
	if choices := option.Choices(); choices != nil {
		return option.Description + " Choices: " + codeList(choices) + "."
	}
	if option.Maximum != 0 {
		return fmt.Sprintf("%s From %d to %d.", option.Description, option.Minimum, option.Maximum)
	}
	return option.Description
}
