package node

// CheckOutcome is how a check ended.
type CheckOutcome string

// The outcomes. What was not examined is Untested, and never Passed.
const (
	Passed   CheckOutcome = "passed"
	Failed   CheckOutcome = "failed"
	Untested CheckOutcome = "untested"
)

// Check is one thing that a report covers.
type Check struct {
	// Name is stable, such as "firewall/input/10250-tcp".
	Name    string       `json:"name"`
	Outcome CheckOutcome `json:"outcome"`
	// Reason says how the outcome is known, or why it is not.
	Reason string `json:"reason"`
	// Topic names it in the last line of a report when it is untested, such as "the resolver". Checks may share one.
	Topic string `json:"-"`
}
