package run

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/engine"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/firewall"
	"kube_netprep/modules/kube_netprep/internal/host/state"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/plan"
	"kube_netprep/modules/kube_netprep/internal/profile"
	"kube_netprep/modules/kube_netprep/internal/resource/sysctls"
	"kube_netprep/modules/kube_netprep/internal/spec"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// rememberedEverywhere is kept on an idle host too, because its default opens ports.
const rememberedEverywhere = "cluster_clients"

// leaveNothing names the options that put nothing on the host, so that leaving one out takes nothing away.
var leaveNothing = []string{"ignore_findings", "cluster_nodes_partial"}

// Parse reads a task's arguments. On a node in use, an option that is not given keeps its recorded value.
// moduleArgs is what the result echoes.
func Parse(args map[string]any) (opts node.Options, moduleArgs map[string]any, err error) {
	// Options that cannot be read count as unknown.
	recorded, _ := state.ReadOptions()
	omitted := lists.Where(slices.Sorted(maps.Keys(recorded)), func(name string) bool {
		return name != rememberedEverywhere && !slices.Contains(leaveNothing, name) && spec.IsUnset(args[name])
	})
	if len(omitted) == 0 {
		return parse(args, recorded)
	}
	whole := withRecorded(args, recorded, omitted...)
	if opts, _, _ = spec.Parse(whole); opts.Resets() || !observe(opts, nil).Kubernetes.InUse() {
		return parse(args, recorded)
	}
	if opts, moduleArgs, err = parse(whole, recorded); err != nil {
		err = fmt.Errorf("%w\nThis node is in use, so these options have kept the value that they were last given: %s. Give one to change it", err, words.And(omitted))
	}
	return opts, moduleArgs, err
}

// ParseComplete is Parse for the command on the node, which has laid its words over the recorded options already.
func ParseComplete(args map[string]any) (opts node.Options, moduleArgs map[string]any, err error) {
	recorded, _ := state.ReadOptions()
	return parse(args, recorded)
}

func parse(args, recorded map[string]any) (opts node.Options, moduleArgs map[string]any, err error) {
	if spec.IsUnset(args[rememberedEverywhere]) {
		args = withRecorded(args, recorded, rememberedEverywhere)
	}
	opts, moduleArgs, problems := spec.Parse(args)
	opts.EarlierUnknown = recorded == nil && state.IsPrepared()
	// An option that was refused is not missing too.
	omissions := lists.Where(firewall.Omissions(opts), func(omission node.Problem) bool {
		return !slices.ContainsFunc(problems, func(p node.Problem) bool { return p.Option == omission.Option })
	})
	if problems = slices.Concat(problems, sysctls.Contradictions(opts), profile.FlowsThatExpose(opts), omissions); len(problems) > 0 {
		err = errors.New(spec.Describe(problems))
	}
	return opts, moduleArgs, err
}

func withRecorded(args, recorded map[string]any, names ...string) map[string]any {
	merged := map[string]any{}
	maps.Copy(merged, args)
	for _, name := range names {
		merged[name] = recorded[name]
	}
	return merged
}

// recordOptions keeps the options that now describe the host, for later runs and for the command on the node.
func (h *host) recordOptions(course *engine.Run) {
	request, last := h.Request, course.Last
	// A run that failed after it had limited the clients must not let the next one forget them.
	reachedFirewall := slices.ContainsFunc(course.Done, func(a node.Action) bool { return a.Kind == node.KindFirewallRule })
	switch {
	case last.Refused() && !reachedFirewall, !last.Facts.Files[node.StateFile].Exists:
		return
	case request.Options.EarlierUnknown && !last.Retire && !plan.AccountsForAll(request.Options, last.Facts):
		// On record they would pass for the whole truth, and remove_stale would take the rest away.
		return
	}
	args := map[string]any{}
	for name, value := range request.Args {
		if request.Options.Given[name] && !slices.Contains(node.OptionsOfOneRun, name) {
			args[name] = value
		}
	}
	if !last.Retire || request.Options.PartialNodes {
		// The earlier nodes are still admitted.
		earlier, _ := state.ReadOptions()
		for _, name := range []string{"cluster_nodes", "etcd_clients"} {
			before, _ := earlier[name].([]any)
			if now, given := args[name].([]any); given {
				args[name] = append(slices.Clip(now), lists.Where(before, isNotAmong(now))...)
			}
		}
	}
	if !last.Retire && !request.Options.Force {
		h.leaveOutSlips(args)
	}
	state.WriteOptions(args)
}

// leaveOutSlips puts back the recorded value of each option that the node contradicts. On record, such a value would
// outlive the slip in every run that does not name the option.
func (h *host) leaveOutSlips(args map[string]any) {
	earlier, _ := state.ReadOptions()
	changed := lists.Where(slices.Sorted(maps.Keys(args)), func(name string) bool {
		return !strings.HasPrefix(name, "manage_") && name != rememberedEverywhere && fmt.Sprint(args[name]) != fmt.Sprint(earlier[name])
	})
	if earlier == nil || len(changed) == 0 || h.inUseAtStart == nil {
		return
	}
	facts := *h.inUseAtStart
	observeDependents(&facts)
	wouldDisrupt := func(names ...string) bool {
		trial := withRecorded(earlier, args, names...)
		// Nothing is retired while another mode runs, and that would hide the answer.
		maps.Copy(trial, map[string]any{"remove_stale": true, "kube_proxy_mode": nil, "kube_proxy_remove": nil})
		opts, _, _ := spec.Parse(trial)
		return slices.ContainsFunc(plan.Make(opts, &facts).Findings, func(f node.Finding) bool { return f.Code == finding.WouldDisrupt })
	}
	if !wouldDisrupt(changed...) || wouldDisrupt() {
		return
	}
	for _, name := range lists.Where(changed, func(name string) bool { return wouldDisrupt(name) }) {
		if args[name] = earlier[name]; args[name] == nil {
			delete(args, name)
		}
	}
}

func isNotAmong(items []any) func(any) bool {
	known := map[string]bool{}
	for _, item := range items {
		text, _ := item.(string)
		known[text] = true
	}
	return func(item any) bool {
		text, isText := item.(string)
		return isText && !known[text]
	}
}
