// Package step holds the typed changes that planners return and appliers carry out. A step is a plain value.
package step

import "kube_netprep/modules/kube_netprep/internal/node"

// Resource says which applier carries a step out.
type Resource string

// The resources. Each has one planner under resource/, apart from the record, which the plan as a whole decides.
const (
	Packages     Resource = "packages"
	Modules      Resource = "modules"
	Sysctls      Resource = "sysctls"
	Files        Resource = "files"
	ProxyObjects Resource = "proxy objects"
	PluginRoutes Resource = "plugin routes"
	PluginFiles  Resource = "plugin files"
	Firewall     Resource = "firewall"
	Daemons      Resource = "daemons"
	Record       Resource = "record"
)

// Step is one change to a host.
type Step interface {
	Resource() Resource
	// Action is the step as the result lists it. Its kind and name identify the step when it fails.
	Action() node.Action
}
