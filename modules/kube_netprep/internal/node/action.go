package node

// Kind is what an action changes.
type Kind string

// The kinds of the result's actions.
const (
	KindPackage Kind = "package"
	KindModule  Kind = "module"
	KindSysctl  Kind = "sysctl"
	KindFile    Kind = "file"
	KindTable   Kind = "nft_table"
	KindChain   Kind = "chain"
	KindIPSet   Kind = "ipset"
	KindService Kind = "ipvs_service"
	KindLink    Kind = "link"
	KindRoute   Kind = "route"

	KindFirewallRule Kind = "firewall_rule"
	KindReload       Kind = "reload"

	// These two are also in the record.
	KindDirectory Kind = "directory"
)

// Action is one change to a host. A nil Before or After is something that does not exist.
type Action struct {
	Kind   Kind    `json:"kind"`
	Name   string  `json:"name"`
	Before *string `json:"before"`
	After  *string `json:"after"`
}

// Target is what an action works on.
type Target struct {
	Kind Kind
	Name string
}

// Failure is why an action had no effect.
type Failure struct {
	Reason string
	// Unavailable marks a package that no repository offers.
	Unavailable bool
	// Denied marks a module or a sysctl that the kernel would not let us touch, whatever its content.
	Denied bool
	// Vanished marks a sysctl that went away with its interface. That is no error: the next look does not see it.
	Vanished bool
	// Refused holds the values that the target did not take. A sysctl may be given another.
	Refused []string
	// Partial marks a package whose failed transaction still changed the host, as by leaving its dependencies.
	Partial bool
}

// Failures holds the failed actions of one run.
type Failures map[Target]Failure

// Of returns the failure of one target.
func (f Failures) Of(kind Kind, name string) (Failure, bool) {
	failure, failed := f[Target{kind, name}]
	return failure, failed
}

// Attempts is what a run has learned by trying, and no look at the host would show.
type Attempts struct {
	// Failures holds the steps that failed in this run, so that they are not planned again.
	Failures Failures
	// Installed are the packages that this run installed, or that the manager said were there.
	Installed []string
}
