package main

import "kube_netprep/modules/kube_netprep/internal/spec"

// entryPoints are the role's task files that a play may name. The first defines the variables that others share.
var entryPoints = []struct{ name, summary, description string }{
	{"main", summary, "Runs the module with the options that kubespray's variables and `kube_netprep_options` give, " +
		"and sets the facts `kube_netprep_result` and `ipvs_required`."},
	{"preflight", "Find out what a host needs and change nothing", "Fails when a finding keeps the host from being ready. " +
		"Takes the same variables as `main`."},
	{"reset", "Undo the preparation of a host", "Runs the module with `state=absent`. Takes the same variables as `main`."},
	{"audit", "Report on every host and change nothing", "Reads the variables of `main` too, but does not validate " +
		"them first, so that one host's bad value cannot stop the report."},
}

// auditVariables are those of the audit entry point.
var auditVariables = []struct {
	name, kind, description string
	fallback                any
}{
	{"kube_netprep_audit_json", "path", "A file on the controller that gets the report as JSON.", nil},
	{"kube_netprep_audit_markdown", "path", "A file on the controller that gets the report as Markdown.", nil},
	{"kube_netprep_audit_fail", "bool", "After the report, fail if any host is unreachable, blocked or has drifted.", true},
}

// kubesprayVariables are read by the role, and are not options of the module.
var kubesprayVariables = [][2]string{
	{"kube_proxy_deployed", "Whether the cluster has kube-proxy. When it is defined, it decides over `kube_proxy_remove`."},
	{"kube_proxy_ipvs_modules", "More kernel modules to load in ipvs mode."},
	{"kube_pods_subnet_ipv6", "The IPv6 pod network."},
	{"kube_service_addresses_ipv6", "The IPv6 Service network."},
	{"enable_dual_stack_networks", "The older way to turn `ipv6_stack` on."},
	{"calico_vxlan_mode", "Any value but `Never` asks for the vxlan tunnel with Calico."},
	{"calico_vxlan_mode_ipv6", "The same for IPv6."},
	{"calico_ipip_mode", "Any value but `Never` asks for the ipip tunnel with Calico."},
	{"calico_wireguard_enabled", "Asks for the wireguard tunnel with Calico."},
	{"flannel_backend_type", "Gives flannel's tunnel."},
	{"cilium_tunnel_mode", "Gives Cilium's tunnel."},
	{"cilium_encryption_enabled", "With `cilium_encryption_type` set to `wireguard`, asks for that tunnel with Cilium."},
	{"cilium_encryption_type", "The kind of Cilium's encryption."},
	{"kube_ovn_tunnel_type", "Gives kube-ovn's tunnel."},
}

// argumentSpecs leaves types and choices to the module: Ansible's validator would refuse values that the module takes,
// such as null or another letter case, and kubespray's values for a plugin that is not in use.
func argumentSpecs(options *spec.Schema) string {
	file := newYAML()
	specs := file.open("argument_specs")
	for i, point := range entryPoints {
		entry := specs.open(point.name)
		entry.set("short_description", point.summary)
		entry.prose("description", point.description)
		entry.set("author", author)
		switch {
		case i == 0:
			entry.line("options: &variables")
			writeVariables(entry.inner(), options)
		case point.name == "audit":
			writeAuditVariables(entry.open("options"))
		default:
			entry.line("options: *variables")
		}
	}
	return file.out.String()
}

func writeVariables(w yamlWriter, options *spec.Schema) {
	own := w.open("kube_netprep_options")
	own.prose("description", "Any options of the `kube_netprep` module. They override the variables below, "+
		"and are the only way to give an option that kubespray does not have.")
	own.set("type", "dict")

	variable := func(name string, paragraphs ...string) {
		entry := w.open(name)
		entry.prose("description", paragraphs...)
		entry.set("type", "raw")
	}
	variable("kube_netprep_proxy_config_file", "A file on the controller that gets `kube_proxy_config` as YAML, "+
		"from the first control-plane host of the play. Check mode does not write it.")
	variable("kube_netprep_kubespray", "Makes the collection's playbooks load kubespray's defaults. Give the directory of "+
		"a kubespray checkout, or true to look on the roles path and in kubespray's collection.")
	for _, option := range options.Properties {
		if option.Kubespray {
			variable(option.Name, meaningOf(option), "Type: "+typeOf(option)+". Default: "+defaultOf(option)+".")
		}
	}
	for _, row := range kubesprayVariables {
		variable(row[0], row[1])
	}
}

func writeAuditVariables(w yamlWriter) {
	for _, variable := range auditVariables {
		entry := w.open(variable.name)
		entry.prose("description", variable.description)
		entry.set("type", variable.kind)
		if variable.fallback != nil {
			entry.set("default", variable.fallback)
		}
	}
}
