package step

import "kube_netprep/modules/kube_netprep/internal/node"

// SaveRecord writes the state file. A plan saves it ahead of the changes that it makes undoable, and again after them.
// To the operator that is one change, so both steps have the same action.
type SaveRecord struct {
	Record node.Record
	// Unseen are the sysctls that come with a module. Their originals are read once it is loaded, and before they change.
	Unseen []string
	// Before and After stand for the file's content in the result, as that depends on those originals.
	Before, After *string
}

// Resource implements Step.
func (SaveRecord) Resource() Resource { return Record }

// Action implements Step.
func (s SaveRecord) Action() node.Action {
	return node.Action{Kind: node.KindFile, Name: node.StateFile, Before: s.Before, After: s.After}
}

// RemoveRecord is the last step of a reset.
type RemoveRecord struct {
	// Directories were made for our files, and go unless somebody else has come to use them.
	Directories []string
	Before      *string
}

// Resource implements Step.
func (RemoveRecord) Resource() Resource { return Record }

// Action implements Step.
func (s RemoveRecord) Action() node.Action {
	return node.Action{Kind: node.KindFile, Name: node.StateFile, Before: s.Before}
}
