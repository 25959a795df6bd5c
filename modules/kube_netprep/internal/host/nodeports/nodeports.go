// Package nodeports keeps the nftables table that limits NodePorts to the cluster's clients, and the unit that loads it at boot.
package nodeports

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/firewall"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter"
	"kube_netprep/modules/kube_netprep/internal/host/program"
	"kube_netprep/modules/kube_netprep/internal/host/state"
	"kube_netprep/modules/kube_netprep/internal/node"
)

const (
	unitName = "kube_netprep-nodeports.service"
	unitFile = "/etc/systemd/system/" + unitName
	wantedBy = "/etc/systemd/system/multi-user.target.wants/" + unitName
)

// Observe starts no program. In an image, live is false and the kernel's table does not count.
func Observe(r hostfs.Root, kernel node.Netfilter, live bool) node.NodePortGuard {
	loaded, enabled := slices.Contains(kernel.Objects, node.GuardTable), r.Link(wantedBy) != ""
	cutOff := state.HasDraft(r.Path(unitFile)) || state.HasDraft(r.Path(node.GuardFile))
	return node.NodePortGuard{
		Ruleset: r.Text(node.GuardFile),
		Present: loaded || enabled || cutOff || r.Exists(unitFile) || r.Exists(node.GuardFile),
		Whole:   (loaded || !live || kernel.Unreadable != "") && enabled && !cutOff && r.Text(unitFile) == firewall.GuardUnit && r.Exists(node.GuardFile),
	}
}

// Set loads the ruleset before it saves it. So one that nft rejects is never left for the next boot.
func Set(ruleset string, live bool) error {
	if live {
		if _, err := program.Run(ruleset, "nft", "-f", "-"); err != nil {
			return err
		}
	}
	if err := errors.Join(state.WriteFile(unitFile, firewall.GuardUnit), os.MkdirAll(filepath.Dir(wantedBy), 0o755)); err != nil {
		return fmt.Errorf("writing %s: %w", unitFile, err)
	}
	if err := os.Symlink(unitFile, wantedBy); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := state.WriteFile(node.GuardFile, ruleset); err != nil {
		return fmt.Errorf("writing %s: %w", node.GuardFile, err)
	}
	return nil
}

// Remove takes away every part that is there.
func Remove(live bool) error {
	for _, file := range []string{node.GuardFile, wantedBy, unitFile} {
		if err := state.RemoveFile(file); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("removing %s: %w", file, err)
		}
	}
	if live && slices.Contains(netfilter.Observe().Objects, node.GuardTable) {
		return netfilter.Remove([]node.Object{node.GuardTable})[node.GuardTable]
	}
	return nil
}
