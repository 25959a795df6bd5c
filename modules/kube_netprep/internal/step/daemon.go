package step

import "kube_netprep/modules/kube_netprep/internal/node"

// ReloadDaemon makes NetworkManager or systemd-networkd read its drop-ins again, or kube-proxy start anew.
type ReloadDaemon struct {
	Name string
	// ByHand is the command that does the same.
	ByHand string
	// PID is set for a daemon that has no reload. It is ended, and whatever runs it starts it again.
	PID int
}

// Resource implements Step.
func (ReloadDaemon) Resource() Resource { return Daemons }

// Action implements Step.
func (s ReloadDaemon) Action() node.Action {
	if s.PID != 0 {
		return node.Action{Kind: node.KindReload, Name: s.Name, After: new("restarted")}
	}
	return node.Action{Kind: node.KindReload, Name: s.Name, After: new("reloaded")}
}
