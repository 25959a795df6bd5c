// Package files plans the files that we own as a whole, such as the two boot files.
package files

import (
	"path"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/profile"
	"kube_netprep/modules/kube_netprep/internal/resource"
	"kube_netprep/modules/kube_netprep/internal/step"
)

// File is a file that the host needs. Its Path is one of node.OwnFiles.
type File struct{ Path, Content string }

// Plan writes the wanted files, and removes our others where that is allowed.
func Plan(needs *profile.Profile, facts *node.Facts, wanted []File) resource.Plan {
	plan := resource.Plan{Owned: facts.Record.Owned.Of(node.KindDirectory)}
	for _, name := range node.OwnFiles {
		seen, change := facts.Files[name], step.PutFile{Path: name}
		if seen.Exists {
			change.Before = &seen.Content
		}
		file, isWanted := lists.Find(wanted, func(f File) bool { return f.Path == name })
		switch {
		case isWanted:
			change.After = &file.Content
			plan.Owned = plan.Owned.With(node.Owned{Kind: node.KindFile, Name: name})
			if seen.FolderMissing {
				plan.Owned = plan.Owned.With(node.Owned{Kind: node.KindDirectory, Name: path.Dir(name)})
			}
			if seen.Exists && !seen.Irregular && seen.Content == file.Content {
				continue
			}
		case !seen.Exists && !seen.Irregular:
			continue
		case !needs.Retire:
			plan.Owned = plan.Owned.With(node.Owned{Kind: node.KindFile, Name: name})
			continue
		default:
			// What a write that was cut off has left goes too.
			change.Before = &seen.Content
		}
		if obstacle, blocked := Obstacle(facts, name); blocked {
			plan.Findings = append(plan.Findings, obstacle)
		} else {
			plan.Steps = append(plan.Steps, change)
		}
	}
	plan.Ahead = plan.Owned
	return plan
}

// Obstacle returns the finding for a file of ours that cannot be replaced or removed.
func Obstacle(facts *node.Facts, name string) (node.Finding, bool) {
	reason := facts.Files[name].Unwritable
	if failure, failed := facts.Failures.Of(node.KindFile, name); failed {
		reason = failure.Reason
	}
	return finding.New(finding.WriteFailed, name, name+" cannot be written: "+reason+".",
		"make it and "+path.Dir(name)+" writable, with room to spare, and run again."), reason != ""
}
