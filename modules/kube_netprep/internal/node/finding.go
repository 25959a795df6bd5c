package node

// Code names a kind of finding. Codes are public API, and the package finding declares them.
type Code string

// Severity says what a finding does to the task.
type Severity string

// An error fails the task, a warning also goes to Ansible's warnings, an info does neither.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Info    Severity = "info"
)

// Finding is something about the host that an operator should know.
type Finding struct {
	Code     Code     `json:"code"`
	Severity Severity `json:"severity"`
	Subject  string   `json:"subject"`
	Message  string   `json:"message"`
	Fix      string   `json:"fix"`
	// Blocks says that it keeps the host from being ready.
	Blocks bool `json:"blocks"`
	// EndsWithReboot says that a reboot is all that its fix takes.
	EndsWithReboot bool `json:"-"`
}

// As returns the finding with another severity than its code usually has.
func (f Finding) As(severity Severity) Finding {
	f.Severity = severity
	return f
}

// Blocking marks a warning about an obstacle that is certain. The task does not fail, but the host is not ready.
func (f Finding) Blocking() Finding {
	f.Blocks = true
	return f
}
