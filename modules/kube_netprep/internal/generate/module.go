package main

import (
	_ "embed"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/spec"
)

const (
	collectionModule = "kube_netprep.node.kube_netprep"
	summary          = "Make a Linux host ready for Kubernetes networking"
	author           = "The kube_netprep authors"
)

//go:embed examples.yml
var examples string

// ansibleKeys are in every module's result, so a module's page leaves them out.
var ansibleKeys = []string{"changed", "failed", "msg", "warnings", "diff", "invocation"}

// moduleDoc is the sidecar that ansible-doc reads. Its examples call the module by name.
func moduleDoc(name string, options, result *spec.Schema, history releases) string {
	file := newYAML()
	doc := file.open("DOCUMENTATION")
	doc.set("module", "kube_netprep")
	doc.set("short_description", summary)
	doc.prose("description",
		"Installs the packages, loads the kernel modules and sets the sysctls that kube-proxy, the network plugin and "+
			"kube-vip need, now and after a reboot, and proves it with a test connection.",
		"If the host cannot be made ready, `findings` says why and what to do. An error that can be seen beforehand stops the task before any change.",
		"With `state=absent` it removes what kube-proxy left behind and undoes the preparation.")
	doc.set("version_added", history.first["option"])
	doc.set("author", author)
	doc.prose("requirements", "Linux, and root to make changes. The host needs no Python.")
	attributes := doc.open("attributes")
	for _, attribute := range [][2]string{
		{"check_mode", "Lists the actions that a real run would take. It writes no file and loads no module."},
		{"diff_mode", "Shows each action with the value before and after."},
	} {
		entry := attributes.open(attribute[0])
		entry.set("description", attribute[1])
		entry.set("support", "full")
	}
	all := doc.open("options")
	for _, option := range options.Properties {
		entry := all.open(option.Name)
		history.mark(entry, "option."+option.Name)
		writeOption(entry, option, false)
	}
	doc.prose("notes",
		"Where kubespray has a variable, the option has its name.",
		options.Description,
		"It writes `"+node.ModulesFile+"`, `"+node.SysctlFile+"` and `"+node.StateDir+"`. It changes a firewall only with `manage_firewall`, "+
			"and a network manager only with `manage_network_manager`. It never unloads a module, upgrades a package, installs a kernel, "+
			"or turns a firewall on or off.")

	file.literal("EXAMPLES", strings.ReplaceAll(examples, collectionModule, name))

	returns := file.open("RETURN")
	for _, key := range result.Properties {
		if !slices.Contains(ansibleKeys, key.Name) {
			entry := returns.open(key.Name)
			history.mark(entry, "result."+key.Name)
			writeReturn(entry, key)
		}
	}
	return file.out.String()
}

func writeOption(w yamlWriter, option *spec.Schema, required bool) {
	paragraphs := []string{option.Description}
	if option.Unset != "" {
		paragraphs = append(paragraphs, "When unset: "+option.Unset+".")
	}
	w.prose("description", paragraphs...)
	writeType(w, option)
	if required {
		w.set("required", true)
	}
	if option.Default != nil {
		w.set("default", option.Default)
	}
	if choices := option.Choices(); choices != nil {
		w.list("choices", choices)
	}
	if option.Items != nil && option.Items.Properties != nil {
		fields := w.open("suboptions")
		for _, field := range option.Items.Properties {
			writeOption(fields.open(field.Name), field, slices.Contains(option.Items.Required, field.Name))
		}
	}
}

func writeType(w yamlWriter, schema *spec.Schema) {
	w.set("type", schema.AnsibleType())
	if schema.Items != nil {
		w.set("elements", schema.Items.AnsibleType())
	}
}

func writeReturn(w yamlWriter, key *spec.Schema) {
	w.prose("description", append([]string{key.Description}, valuesOf(key)...)...)
	w.set("returned", "unless the arguments are bad")
	writeType(w, key)
}

// valuesOf words the fixed values that a key of the result, or one of its fields, can have.
func valuesOf(key *spec.Schema) []string {
	if choices := key.Choices(); choices != nil {
		return []string{"Values: " + codeList(choices) + "."}
	}
	if key.Items != nil {
		key = key.Items
	}
	var sentences []string
	for _, field := range key.Properties {
		if choices := field.Choices(); choices != nil {
			sentences = append(sentences, "Values of `"+field.Name+"`: "+codeList(choices)+".")
		}
	}
	return sentences
}
