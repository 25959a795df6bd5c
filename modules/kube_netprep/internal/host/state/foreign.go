package state

import (
	"cmp"
	"path/filepath"
)

// WhyUnwritable names the first of the files that root could not replace, with the reason. It is empty when root could.
func WhyUnwritable(paths ...string) string {
	for _, path := range paths {
		if reason := cmp.Or(whyUnwritable(filepath.Dir(path)), whyIrreplaceable(path)); reason != "" {
			return path + " cannot be written: " + reason
		}
	}
	return ""
}

// HasDraft reports whether a write of the file was cut off. The next write or removal clears what it left.
func HasDraft(path string) bool { return exists(draftOf(path)) }
