package step

import "kube_netprep/modules/kube_netprep/internal/node"

// ReloadDaemon makes NetworkManager or systemd-networkd read its drop-ins again.
type ReloadDaemon struct {
	Name string
	// ByHand is the command that does the same.
	ByHand string
}

// Resource implements Step.
func (ReloadDaemon) Resource() Resource { return Daemons }

// Action implements Step.
func (s ReloadDaemon) Action() node.Action {
	return node.Action{Kind: node.KindReload, Name: s.Name, After: new("reloaded")}
}
