package main

import (
	_ "embed"

	"go.yaml.in/yaml/v3"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/spec"
)

// entryPoints are the role's task files that a play may name. The first defines the variables that others share.
// main is documented as prepare: Ansible adds a validation task for an entry point that is listed, and here it could check nothing.
var entryPoints = []struct{ name, summary, description string }{
	{"prepare", summary, "This is what the role does when no entry point is named. It runs the module with the options that kubespray's variables and `kube_netprep_options` give, " +
		"and sets the facts `kube_netprep_result` and `ipvs_required`."},
	{"preflight", "Find out what a host needs and change nothing", "Fails when a finding keeps the host from being ready. " +
		"Takes the same variables as `prepare`."},
	{"reset", "Undo the preparation of a host", "Runs the module with `state=absent`. Takes the same variables as `prepare`."},
	{"audit", "Report on every host and change nothing", "Reads the variables of `prepare` too, but does not validate " +
		"them first, so that one host's bad value cannot stop the report."},
	{"connectivity", "Test the network between the nodes", "Changes nothing that lasts, and sets the fact " +
		"`kube_netprep_connectivity`. Reads the variables of `main` too."},
	{"doctor", "Say why a running cluster's network is broken", "Needs no variable, changes nothing that lasts, and sets the fact `kube_netprep_doctor`."},
	{"switch_mode", "Move a running cluster to the inventory's kube_proxy_mode", "Moves node by node, goes back on a failure, and sets the fact " +
		"`kube_netprep_switch`. Reads the variables of `main` too."},
}

// entryVariable belongs to one entry point.
type entryVariable struct {
	name, kind, description string
	fallback                any
}

// auditVariables are those of the audit entry point.
var auditVariables = []entryVariable{
	{"kube_netprep_audit_json", "path", "A file on the controller that gets the report as JSON.", nil},
	{"kube_netprep_audit_markdown", "path", "A file on the controller that gets the report as Markdown.", nil},
	{"kube_netprep_audit_fail", "bool", "After the report, fail if any host is unreachable, blocked or has drifted.", true},
}

type roleVariable struct{ Name, Description string }

//go:embed role_variables.yml
var roleVariables []byte

// argumentSpecs leaves types and choices to the module: Ansible's validator would refuse values that the module takes,
// such as null or another letter case, and kubespray's values for a plugin that is not in use.
// Each include_role copies every value of this file, so a description is one text and what repeats is an alias.
func argumentSpecs(options *spec.Schema) (string, error) {
	var others []roleVariable
	if err := yaml.Unmarshal(roleVariables, &others); err != nil {
		return "", err
	}
	file := newYAML()
	specs := file.open("argument_specs")
	for i, point := range entryPoints {
		entry := specs.open(point.name)
		entry.set("short_description", point.summary)
		entry.folded("description:", point.description)
		entry.set("author", author)
		switch {
		case i == 0:
			entry.line("options: &variables")
			writeVariables(entry.inner(), options, others)
		case point.name == "audit":
			writeOwnVariables(entry.open("options"), auditVariables)
		case point.name == "connectivity":
			writeOwnVariables(entry.open("options"), connectivityVariables)
		case point.name == "switch_mode":
			writeOwnVariables(entry.open("options"), switchVariables)
		case point.name == "doctor":
			writeOwnVariables(entry.open("options"), doctorVariables)
		default:
			entry.line("options: *variables")
		}
	}
	return file.out.String(), nil
}

func writeVariables(w yamlWriter, options *spec.Schema, others []roleVariable) {
	own := w.open("kube_netprep_options")
	own.folded("description:", "Any options of the `kube_netprep` module. They override the variables below, "+
		"and the variable `kube_netprep_<option>`, such as `kube_netprep_remove_stale`, overrides one of them.")
	own.set("type", "dict")

	untyped := "&untyped {type: raw}"
	anchors := map[string]string{}
	variable := func(name, description string) {
		if anchor, repeats := anchors[description]; repeats {
			w.line(name + ": *" + anchor)
			return
		}
		anchors[description] = name
		w.line(name + ": &" + name)
		w.inner().line("<<: " + untyped)
		w.inner().folded("description:", description)
		untyped = "*untyped"
	}
	variable("kube_netprep_proxy_config_file", "A file on the controller that gets `kube_proxy_config` as YAML, "+
		"from the first control-plane host of the play. Check mode does not write it.")
	variable("kube_netprep_kubespray", "Makes the collection's playbooks load kubespray's defaults. Give the directory of "+
		"a kubespray checkout, or true to look on the roles path and in kubespray's collection.")
	for _, option := range lists.Where(options.Properties, func(option *spec.Schema) bool { return option.Kubespray }) {
		variable(option.Name, "The option of the same name of the module `"+collectionModule+"`.")
	}
	for _, other := range others {
		variable(other.Name, other.Description)
	}
	for _, other := range catalog.InventoryNames().Variables {
		if meaning, isListed := catalog.Meanings[other.Gives]; isListed {
			variable(other.Name, meaning)
		}
	}
}

func writeOwnVariables(w yamlWriter, variables []entryVariable) {
	for _, variable := range variables {
		entry := w.open(variable.name)
		entry.folded("description:", variable.description)
		entry.set("type", variable.kind)
		if variable.fallback != nil {
			entry.set("default", variable.fallback)
		}
	}
}
