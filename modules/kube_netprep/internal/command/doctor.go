package command

import (
	"cmp"
	"fmt"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/live"
)

// DoctorText is the diagnosis for a person, laid out as the playbook does it.
func DoctorText(d live.Diagnosis) string {
	blocks := []string{d.Summary}
	for _, f := range d.Findings {
		blocks = append(blocks, fmt.Sprintf("%s %s\n  %s\n  Fix: %s", f.Severity, f.Code, strings.ReplaceAll(f.Message, "\n", " "), strings.ReplaceAll(f.Fix, "\n", "\n  ")))
	}
	return printable(strings.Join(append(blocks, d.Tested+"\n"+cmp.Or(d.Untested, "Nothing was left untested.")), "\n\n")) + "\n"
}
