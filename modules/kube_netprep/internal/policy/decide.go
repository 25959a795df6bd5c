package policy

import (
	"cmp"
	"maps"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// Decision is what a host needs and what is wrong with it. The JSON keys are those of the result.
type Decision struct {
	Mode            node.Mode                `json:"proxy_mode"`
	Reason          string                   `json:"proxy_mode_reason"`
	Modes           map[node.Mode]ModeStatus `json:"proxy_modes"`
	IPVSRequired    bool                     `json:"ipvs_required"`
	IPVSUsers       []string                 `json:"ipvs_users"`
	Modules         []Module                 `json:"modules"`
	Packages        []Package                `json:"packages"`
	Sysctls         []Sysctl                 `json:"sysctls"`
	Findings        []node.Finding           `json:"findings"`
	IgnorePreflight []string                 `json:"ignore_preflight_errors"`
	ProxyConfig     ProxyConfig              `json:"kube_proxy_config"`

	// Options are those given, with the plugin filled in.
	Options node.Options `json:"-"`
	// Retire says that what is no longer needed may go.
	Retire bool `json:"-"`
	// Remove lists the kernel's objects to remove, in order.
	Remove []*node.Object `json:"-"`
	// Probe is the packet test that proves these needs.
	Probe node.Probe `json:"-"`
	// Unready says that a finding is an error, or was one before it was waived.
	Unready bool `json:"-"`

	facts     *node.Facts
	consumers []Consumer
	// running is the mode that kube-proxy runs in, or empty.
	running node.Mode
	// legacy says that iptables rules go to the legacy back end.
	legacy bool
}

// Decide works out what the options mean on this host.
func Decide(opts node.Options, facts *node.Facts) *Decision {
	opts.Plugin = cmp.Or(opts.Plugin, facts.State.Plugin, "cni")
	d := &Decision{
		Options: opts, facts: facts, running: runningMode(facts), legacy: usesLegacyIPTables(facts),
		IPVSUsers: []string{}, Modules: []Module{}, Packages: []Package{}, Sysctls: []Sysctl{}, Findings: []node.Finding{},
	}
	d.checkStanding()
	d.chooseMode()
	d.consumers = consumersOf(opts, d.Mode)
	d.findIPVSUsers()
	d.IgnorePreflight = userPreflightList(opts)

	if opts.Resets() {
		d.decideReset()
		return d
	}
	// A hasty command must not strip a live node, and a mode that may still run keeps all that it has.
	d.Retire = !InUse(facts) || opts.RemoveStale && !d.anotherModeMayRun()

	d.checkMode()
	d.decideModules()
	d.decideTools()
	d.decideSysctls()
	d.decideProxyConfig()
	d.decidePreflight()
	d.decideLeftovers()
	d.checkIPVSConflicts()
	d.checkSubnets()
	d.checkNeighbours()
	return d
}

// InUse reports whether Kubernetes runs on the host.
func InUse(facts *node.Facts) bool { return len(facts.Kubernetes.Processes) > 0 }

// Blocked reports whether a finding fails the task.
func (d *Decision) Blocked() bool {
	return slices.ContainsFunc(d.Findings, func(f node.Finding) bool { return f.Severity == node.Error })
}

// report adds a finding with its usual severity.
func (d *Decision) report(code node.Code, subject, message, fix string) {
	d.reportAs(usualSeverity(code), code, subject, message, fix)
}

func (d *Decision) reportAs(severity node.Severity, code node.Code, subject, message, fix string) {
	d.Unready = d.Unready || severity == node.Error
	if slices.Contains(d.Options.IgnoreFindings, code) {
		severity = node.Info
	}
	d.Findings = append(d.Findings, node.Finding{Code: code, Severity: severity, Subject: subject, Message: message, Fix: fix})
}

func (d *Decision) checkStanding() {
	if d.Options.Live && d.facts.System.Chroot {
		d.report(node.InChroot, "/", "this root is a chroot, so the running kernel and its settings belong to another system.",
			"set live: false to prepare it as an image.")
	}
	for _, name := range slices.Sorted(maps.Keys(d.facts.Unread)) {
		fix := "run as root: set become: true."
		if d.facts.System.Privileged {
			fix = "make it smaller than 16 MiB, and readable by root."
		}
		d.report(node.NotChecked, name, name+" was not checked in full: "+d.facts.Unread[name]+".", fix)
	}
	if reason := d.facts.StateError; reason != "" {
		d.report(node.StateUnreadable, node.StateFile, node.StateFile+" cannot be used: "+reason+". It was left as it is.",
			"if a newer kube_netprep wrote it, use that release. Otherwise restore it from a backup, or give up the original "+
				"sysctl values that it holds with: mv "+node.StateFile+" /var/tmp/kube_netprep-state.json")
	}
}

// findIPVSUsers reads both answers off the table, so that they cannot disagree with the modules and packages.
func (d *Decision) findIPVSUsers() {
	for _, consumer := range d.consumers {
		if consumer.Name != userModules && slices.Contains(consumer.Modules, "ip_vs") {
			d.IPVSUsers = addOnce(d.IPVSUsers, consumer.Name)
		}
		d.IPVSRequired = d.IPVSRequired || slices.Contains(consumer.Tools, "ipvsadm")
	}
}
