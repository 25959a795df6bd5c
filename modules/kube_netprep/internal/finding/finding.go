// Package finding declares each code once, makes findings, and applies the operator's waivers.
package finding

import (
	"slices"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// New returns a finding with the usual severity of its code.
func New(code node.Code, subject, message, fix string) node.Finding {
	return node.Finding{Code: code, Severity: Of(code).Severity, Subject: subject, Message: message, Fix: fix}
}

// Judge returns the findings as the result shows them. An error always keeps the host from being ready, even when it is
// waived, because what it blocks was skipped. A waived warning no longer does, unless it stands in check mode for a
// packet test that would be an error.
func Judge(findings []node.Finding, waived []node.Code) []node.Finding {
	present := map[node.Code]bool{}
	for _, f := range findings {
		present[f.Code] = true
	}
	judged := slices.DeleteFunc(slices.Clone(findings), func(f node.Finding) bool {
		return slices.ContainsFunc(Of(f.Code).RedundantBeside, func(cause node.Code) bool { return present[cause] })
	})
	for i := range judged {
		f := &judged[i]
		f.Blocks = f.Blocks || f.Severity == node.Error
		if slices.Contains(waived, f.Code) && f.Severity != node.Info {
			f.Blocks, f.Severity = f.Severity == node.Error || f.Code == VerifyFailed, node.Info
		}
	}
	return judged
}

// Fail reports whether one of the judged findings fails the task.
func Fail(judged []node.Finding) bool {
	return slices.ContainsFunc(judged, func(f node.Finding) bool { return f.Severity == node.Error })
}

// Block reports whether one of the judged findings keeps the host from being ready.
func Block(judged []node.Finding) bool {
	return slices.ContainsFunc(judged, func(f node.Finding) bool { return f.Blocks })
}

// LeaveUnprepared reports whether one of the judged findings is an error, or was one before it was waived.
func LeaveUnprepared(judged []node.Finding) bool {
	return slices.ContainsFunc(judged, func(f node.Finding) bool { return f.Blocks && f.Severity != node.Warning })
}
