package run

import (
	"slices"

	"kube_netprep/modules/kube_netprep/internal/engine"
	"kube_netprep/modules/kube_netprep/internal/host/kmod"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter"
	"kube_netprep/modules/kube_netprep/internal/host/packages"
	"kube_netprep/modules/kube_netprep/internal/host/plugin"
	"kube_netprep/modules/kube_netprep/internal/host/state"
	"kube_netprep/modules/kube_netprep/internal/host/sysctl"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/step"
)

// appliers has the one applier of each resource.
func (h *host) appliers() map[step.Resource]engine.Applier {
	appliers := map[step.Resource]engine.Applier{
		step.Packages:     inBatches(h.installPackages),
		step.Modules:      inBatches(loadModules),
		step.Sysctls:      oneByOne(setSysctl),
		step.Files:        oneByOne(putFile),
		step.ProxyObjects: inBatches(removeObjects),
		step.PluginRoutes: oneByOne(func(s step.RemoveRoute) engine.Outcome { return outcomeOf(plugin.RemoveRoute(s.Route)) }),
		step.PluginFiles:  oneByOne(func(s step.RemovePath) engine.Outcome { return outcomeOf(plugin.RemovePath(s.Path)) }),
		step.Firewall:     inBatches(changeFirewalls),
		step.Daemons:      oneByOne(reloadDaemon),
		step.Record:       oneByOne(recordKeeper{}.apply),
	}
	for resource, applier := range appliers {
		apply := applier.Apply
		applier.Apply = func(steps []step.Step) []engine.Outcome {
			h.OnChange()
			return apply(steps)
		}
		appliers[resource] = applier
	}
	return appliers
}

// inBatches makes an applier of a function that takes its resource's own type of step.
func inBatches[S step.Step](apply func([]S) []engine.Outcome) engine.Applier {
	return engine.Applier{Batches: true, Apply: func(steps []step.Step) []engine.Outcome {
		return apply(lists.Map(steps, func(s step.Step) S { return s.(S) }))
	}}
}

func oneByOne[S step.Step](apply func(S) engine.Outcome) engine.Applier {
	return engine.Applier{Apply: func(steps []step.Step) []engine.Outcome { return []engine.Outcome{apply(steps[0].(S))} }}
}

func outcomeOf(err error) engine.Outcome {
	if err != nil {
		return engine.Outcome{Failure: &node.Failure{Reason: err.Error()}}
	}
	return engine.Outcome{Changed: true}
}

func (h *host) installPackages(steps []step.InstallPackage) []engine.Outcome {
	names := lists.Map(steps, func(s step.InstallPackage) string { return s.Name })
	installed, failed := packages.Install(h.packageManager, names, packageTimeout(h.Options))
	// One name that is not on offer stops the whole transaction. The next plan says whether the rest is still wanted.
	abandoned := slices.ContainsFunc(names, func(name string) bool { return failed[name].Unavailable })
	return lists.Map(names, func(name string) engine.Outcome {
		if failure, didFail := failed[name]; didFail {
			return engine.Outcome{Failure: &failure}
		}
		came := slices.Contains(installed, name)
		return engine.Outcome{Changed: came, Installed: came || !abandoned}
	})
}

func loadModules(steps []step.LoadModule) []engine.Outcome {
	names := lists.Map(steps, func(s step.LoadModule) string { return s.Name })
	failed := kmod.Load(names)
	return lists.Map(names, func(name string) engine.Outcome {
		if failure, didFail := failed[name]; didFail {
			return engine.Outcome{Failure: &failure}
		}
		return engine.Outcome{Changed: true}
	})
}

func setSysctl(s step.SetSysctl) engine.Outcome {
	failure := sysctl.Write(s.Name, s.Value)
	if failure != nil && failure.Vanished {
		return engine.Outcome{}
	}
	return engine.Outcome{Changed: failure == nil, Failure: failure}
}

func putFile(s step.PutFile) engine.Outcome {
	if s.After == nil {
		return outcomeOf(state.RemoveFile(s.Path))
	}
	return outcomeOf(state.WriteFile(s.Path, *s.After))
}

func removeObjects(steps []step.RemoveObject) []engine.Outcome {
	left := netfilter.Remove(lists.Map(steps, func(s step.RemoveObject) node.Object { return *s.Object }))
	return lists.Map(steps, func(s step.RemoveObject) engine.Outcome { return outcomeOf(left[*s.Object]) })
}

// recordKeeper holds the values that keys had when their modules had just been loaded, for each time that the record is saved.
type recordKeeper map[string]string

func (originals recordKeeper) apply(s step.Step) engine.Outcome {
	save, saves := s.(step.SaveRecord)
	if !saves {
		return outcomeOf(state.Remove(s.(step.RemoveRecord).Directories))
	}
	for name, live := range sysctl.Observe(save.Unseen) {
		if _, known := originals[name]; !known {
			originals[name] = live.Value
		}
		if entry := save.Record.Owned.Sysctl(name); entry != nil && entry.Original == nil {
			entry.Original = new(originals[name])
			save.Record.Owned = save.Record.Owned.With(*entry)
		}
	}
	return outcomeOf(state.Write(save.Record))
}
