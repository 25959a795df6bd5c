package step

import "kube_netprep/modules/kube_netprep/internal/node"

// RemoveRoute removes a route that a network plugin left.
type RemoveRoute struct{ Route node.TableRoute }

// Resource implements Step.
func (RemoveRoute) Resource() Resource { return PluginRoutes }

// Action implements Step.
func (s RemoveRoute) Action() node.Action {
	return node.Action{Kind: node.KindRoute, Name: s.Route.Destination.String(), Before: present}
}

// RemovePath removes a file or a directory that a network plugin left. Its content is not shown, since it may hold a token.
type RemovePath struct{ Path string }

// Resource implements Step.
func (RemovePath) Resource() Resource { return PluginFiles }

// Action implements Step.
func (s RemovePath) Action() node.Action {
	return node.Action{Kind: node.KindFile, Name: s.Path, Before: new("present\n")}
}
