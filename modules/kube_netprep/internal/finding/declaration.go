package finding

import (
	"maps"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// Giver is the part of the collection that reports a finding. Its value names that part in the manual.
type Giver string

// The givers.
const (
	Module       Giver = "the module"
	Role         Giver = "the role"
	Audit        Giver = "the audit"
	Connectivity Giver = "the connectivity test"
	Doctor       Giver = "the doctor"
	Switch       Giver = "a switch of modes"
)

// Givers are in the order of the manual.
var Givers = []Giver{Module, Role, Audit, Connectivity, Doctor, Switch}

// Declaration is all that holds for every finding with one code.
type Declaration struct {
	Code  node.Code
	Giver Giver
	// Severity is the usual one. Meaning names the exceptions.
	Severity     node.Severity
	Meaning, Fix string
	// RedundantBeside are the findings that explain this one, so that it is left out beside them.
	RedundantBeside []node.Code
}

var declared = map[node.Code]Declaration{}

// declare makes a code known to the manual, to ignore_findings and to New.
func (g Giver) declare(code node.Code, severity node.Severity, meaning, fix string, redundantBeside ...node.Code) node.Code {
	if _, twice := declared[code]; twice {
		panic("the finding " + code + " is declared twice")
	}
	declared[code] = Declaration{code, g, severity, meaning, fix, redundantBeside}
	return code
}

// Codes returns every code, sorted.
func Codes() []node.Code { return slices.Sorted(maps.Keys(declared)) }

// Of returns the declaration of a code.
func Of(code node.Code) Declaration { return declared[code] }
