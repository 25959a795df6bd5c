package live

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/verdict"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// Judged is what the doctor found running. A text names several things when the nodes differ.
type Judged struct {
	Installer string `json:"installer"`
	Plugin    string `json:"plugin"`
	Mode      string `json:"kube_proxy_mode"`
	// Modes holds the mode of each node that has kube-proxy's rules.
	Modes      map[string]node.Mode `json:"kube_proxy_modes"`
	Tunnels    []string             `json:"tunnels"`
	PodSubnets []netip.Prefix       `json:"pod_subnets"`
	Nodes      int                  `json:"nodes"`
	Pods       int                  `json:"pods"`
	// ServicePorts is the most that a node has rules for.
	ServicePorts int `json:"service_ports"`
}

type hostMark struct {
	Mark
	host string
}

func (d *diagnosis) mark(host string, mark Mark) {
	marks := d.marks[mark.Check]
	if latest := (hostMark{mark, host}); len(marks) == 0 || marks[len(marks)-1] != latest {
		d.marks[mark.Check] = append(marks, latest)
	}
}

func (d *diagnosis) conclude() Diagnosis {
	alike := lists.GroupBy(d.reported(), func(c *Cause) [2]string { return [2]string{string(c.Code), c.Key} })
	draft := verdict.Draft{Findings: lists.Map(alike, merge), Topics: d.Topics, Waivers: d.Waivers, Checks: d.Checks}
	for _, name := range slices.Sorted(maps.Keys(d.marks)) {
		draft.Checks = append(draft.Checks, sumUp(name, d.marks[name]))
	}
	slices.SortFunc(draft.Checks, func(a, b node.Check) int { return cmp.Compare(a.Name, b.Name) })
	result := Diagnosis{Verdict: verdict.Of(draft), Judged: d.judged()}
	result.Summary, result.Tested = strings.TrimSpace(d.answer+" "+summary(result.Verdict)), tested(result.Judged, result.Checks)
	return result
}

// sumUp lets a failure outweigh what is untested, and that any passes.
func sumUp(name string, marks []hostMark) node.Check {
	with := func(outcome node.CheckOutcome) ([]hostMark, []string) {
		found := lists.Where(marks, func(m hostMark) bool { return m.Outcome == outcome })
		return found, slices.Compact(slices.Sorted(slices.Values(lists.Map(found, func(m hostMark) string { return m.host }))))
	}
	if failed, hosts := with(node.Failed); len(failed) > 0 {
		return node.Check{Name: name, Outcome: node.Failed, Reason: "it failed on " + aFew(hosts)}
	}
	_, passed := with(node.Passed)
	untested, hosts := with(node.Untested)
	if len(untested) == 0 {
		return node.Check{Name: name, Outcome: node.Passed, Reason: "it passed on " + count(len(passed), "node")}
	}
	check := node.Check{Name: name, Outcome: node.Untested, Topic: untested[0].Topic, Reason: untested[0].Why}
	if hosts[0] != "" {
		check.Reason = "on " + aFew(hosts) + ": " + check.Reason
	}
	if len(passed) > 0 && len(hosts) <= 3 {
		check.Topic += " (on " + strings.Join(hosts, ", ") + ")"
	}
	return check
}

func (d *diagnosis) judged() Judged {
	j := Judged{Nodes: len(d.nodes), Modes: map[string]node.Mode{}, Tunnels: []string{}, PodSubnets: []netip.Prefix{}}
	each := func(of func(*Report) string) string {
		return words.And(lists.Where(lists.Union(nil, lists.Map(d.nodes, of)...), func(name string) bool { return name != "" }))
	}
	j.Installer = each(func(r *Report) string { return r.Agent.Installer })
	j.Plugin = each(func(r *Report) string { return r.Plugin.Name })
	j.Mode = each(func(r *Report) string { return string(r.Mode) })
	for _, r := range d.nodes {
		j.Pods, j.ServicePorts = j.Pods+r.PodCount, max(j.ServicePorts, r.ServiceCount)
		j.Tunnels = lists.Union(j.Tunnels, lists.Map(r.Tunnels, func(t Tunnel) string { return t.Kind })...)
		if r.Mode != "" {
			j.Modes[r.Host] = r.Mode
		}
	}
	for _, ipv6 := range []bool{false, true} {
		if network := d.podNetwork(ipv6); network.IsValid() {
			j.PodSubnets = append(j.PodSubnets, network)
		}
	}
	return j
}

func summary(v verdict.Verdict) string {
	with := func(severity node.Severity) []verdict.Finding {
		return lists.Where(v.Findings, func(f verdict.Finding) bool { return f.Severity == severity })
	}
	errors, warnings := with(node.Error), with(node.Warning)
	failed := slices.ContainsFunc(v.Checks, func(c node.Check) bool { return c.Outcome == node.Failed })
	var note string
	if len(warnings) > 0 {
		note = " There " + map[bool]string{true: "is ", false: "are "}[len(warnings) == 1] + count(len(warnings), "warning") + "."
	}
	switch {
	case len(errors) > 0 && !failed:
		return fmt.Sprintf("The cluster's network could not be examined in full: %s.%s", count(len(errors), "error"), note)
	case len(errors) > 0:
		return fmt.Sprintf("The cluster's network is broken: %s found.%s", count(len(errors), "cause"), note)
	case failed:
		return "The cluster's network has no fault that counts, but a check failed." + note
	case v.Untested != "":
		return "The cluster's network works, as far as it could be tested." + note
	}
	return "The cluster's network works." + note
}

func tested(j Judged, checks []node.Check) string {
	with := func(outcome node.CheckOutcome) int {
		return len(lists.Where(checks, func(c node.Check) bool { return c.Outcome == outcome }))
	}
	found := []string{count(j.Nodes, "node"), count(j.Pods, "pod"), count(j.ServicePorts, "Service port")}
	if j.Plugin != "" {
		found = append(found, strings.TrimSuffix(j.Plugin+" over "+words.And(j.Tunnels), " over "))
	}
	if j.Mode != "" {
		found = append(found, "kube-proxy in "+j.Mode+" mode")
	}
	return fmt.Sprintf("Examined %s. Of %s, %d passed and %d failed.", words.And(found), count(len(checks), "check"), with(node.Passed), with(node.Failed))
}
