package kmod

import (
	"slices"
	"sync"

	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// kernel is the sources of knowledge about one release.
type kernel struct {
	tree  *tree
	rules rules
	// running is nil for a kernel that is only installed.
	running *running
	// config is read only for a module that the index does not settle.
	config func() config
}

func observeKernel(root hostfs.Root, release string, running *running, rules rules, names []string) node.Kernel {
	names = underscoreAll(names)
	k := kernel{tree: openTree(root, release), rules: rules, running: running}
	k.config = sync.OnceValue(func() config { return readConfig(root, release, k.tree.folder, running != nil) })
	k.tree.lookUp(names)

	modules := make(map[string]node.Module, len(names))
	for _, name := range names {
		modules[name] = k.module(name)
	}
	for alias, target := range k.resolveAliases(modules) {
		modules[alias] = k.module(target)
	}
	return node.Kernel{Release: release, HasTree: k.tree.hasIndex, Modules: modules}
}

func (k kernel) module(name string) node.Module {
	module := node.Module{OnDisk: k.tree.onDisk(name)}
	switch {
	case k.running.hasLoaded(name):
		module.State = node.Loaded
	case k.tree.builtin[name]:
		module = node.Module{State: node.Builtin}
	case module.OnDisk:
		module.State = node.Loadable
	default:
		module = k.withoutFile(name)
	}
	if module.State != node.Builtin {
		module.Blocks = k.rules.blocks(name, k.tree.dependencies(name), k.tree.softDependencies)
	}
	if module.State == node.Loadable && len(module.Blocks) > 0 {
		module.State = node.Blocked
	}
	return module
}

// withoutFile tells whether a module that is not loaded and cannot be loaded is built in.
func (k kernel) withoutFile(name string) node.Module {
	indexIsWhole := k.tree.hasIndex && k.tree.hasBuiltinList
	if k.tree.lists(name) || indexIsWhole && slices.Contains(mergedModules, name) {
		return node.Module{State: node.Absent}
	}
	module := k.config().module(name)
	if module.State == node.Unknown {
		module.State = k.running.infer(name)
	}
	if module.State == node.Unknown && indexIsWhole {
		module.State = node.Absent
	}
	return module
}

// resolveAliases returns the modules behind absent names such as ip_conntrack. The alias index is large, so it is not
// searched for the names that we know to be modules.
func (k kernel) resolveAliases(modules map[string]node.Module) map[string]string {
	var strangers []string
	for name, module := range modules {
		if module.State == node.Absent && !isKnown(name) && !k.tree.lists(name) {
			strangers = append(strangers, name)
		}
	}
	if len(strangers) == 0 {
		return nil
	}
	targets := k.tree.aliases(strangers)
	var names []string
	for _, name := range strangers {
		if configured := k.rules.aliasesOf(name); len(configured) > 0 {
			targets[name] = configured[0].argument
		}
		if target, isAlias := targets[name]; isAlias {
			names = append(names, target)
		}
	}
	k.tree.lookUp(names)
	for name, target := range targets {
		if !k.tree.lists(target) && !k.tree.builtin[target] {
			delete(targets, name)
		}
	}
	return targets
}
