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

// Undo is nil, because a reload cannot be taken back.
func (ReloadDaemon) Undo() Step { return nil }

// Command implements Pasteable.
func (s ReloadDaemon) Command() string { return s.ByHand }
