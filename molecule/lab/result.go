package lab

import (
	"encoding/json"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v5"
	"github.com/stretchr/testify/require"
)

// Result is the module's answer as a user sees it. It shares no type with the module, so that a
// renamed key fails the tests.
type Result struct {
	Changed               bool                 `json:"changed"`
	Failed                bool                 `json:"failed"`
	Msg                   string               `json:"msg"`
	Warnings              []string             `json:"warnings"`
	Diff                  any                  `json:"diff"`
	Invocation            map[string]any       `json:"invocation"`
	Ready                 bool                 `json:"ready"`
	ProxyMode             string               `json:"proxy_mode"`
	ProxyModeReason       string               `json:"proxy_mode_reason"`
	ProxyModes            map[string]ProxyMode `json:"proxy_modes"`
	IPVSRequired          bool                 `json:"ipvs_required"`
	IPVSUsers             []string             `json:"ipvs_users"`
	Modules               []Need               `json:"modules"`
	Packages              []Need               `json:"packages"`
	Sysctls               []Need               `json:"sysctls"`
	Actions               []Action             `json:"actions"`
	Findings              []Finding            `json:"findings"`
	Checks                []Check              `json:"checks"`
	Untested              string               `json:"untested"`
	IgnorePreflightErrors []string             `json:"ignore_preflight_errors"`
	KubeProxyConfig       map[string]any       `json:"kube_proxy_config"`
	Verified              bool                 `json:"verified"`
	// Raw is all that the module printed.
	Raw string `json:"-"`
}

// ProxyMode is one entry of proxy_modes.
type ProxyMode struct {
	Viable, Running bool
	Reason          string
}

// Need is a module or package, which has a state, or a sysctl, which has a value.
type Need struct {
	Name, State, Value string
	NeededBy           []string `json:"needed_by"`
}

// Action is one entry of actions. Before and After are strings, or nil.
type Action struct {
	Kind, Name    string
	Before, After any
}

// Finding is one entry of findings.
type Finding struct {
	Code, Severity, Subject, Message, Fix string
	Blocks                                bool
}

// Check is one entry of checks.
type Check struct{ Name, Outcome, Reason string }

var resultSchema = sync.OnceValues(func() (*jsonschema.Schema, error) {
	root, err := RepoRoot()
	if err != nil {
		return nil, err
	}
	return jsonschema.Compile(filepath.Join(root, "schemas", "result.json"))
})

// ParseResult reads the module's output, which must be one JSON value that the result schema allows.
func ParseResult(t testing.TB, out []byte) Result {
	t.Helper()
	schema, err := resultSchema()
	require.NoError(t, err)
	result := Result{Raw: string(out)}
	var document any
	require.NoError(t, json.Unmarshal(out, &document), result.Raw)
	// An earlier release lacks the keys that came later, and must fail a test for a better reason.
	if os.Getenv("KUBE_NETPREP_BINARY") == "" {
		require.NoError(t, schema.Validate(document), result.Raw)
	}
	require.NoError(t, json.Unmarshal(out, &result), result.Raw)
	return result
}

// Finding returns the first finding with the code, or the zero value.
func (r Result) Finding(code string) Finding {
	for _, finding := range r.Findings {
		if finding.Code == code {
			return finding
		}
	}
	return Finding{}
}

// Codes lists the code of each finding of a severity, in order.
func (r Result) Codes(severity string) []string {
	var codes []string
	for _, finding := range r.Findings {
		if finding.Severity == severity {
			codes = append(codes, finding.Code)
		}
	}
	return codes
}

// Acted lists the names of the actions of a kind, in order.
func (r Result) Acted(kind string) []string {
	var names []string
	for _, action := range r.Actions {
		if action.Kind == kind {
			names = append(names, action.Name)
		}
	}
	return names
}

// Need returns the module, package or sysctl with the name, or the zero value.
func (r Result) Need(name string) Need {
	for _, needs := range [][]Need{r.Modules, r.Packages, r.Sysctls} {
		for _, need := range needs {
			if need.Name == name {
				return need
			}
		}
	}
	return Need{}
}

// Outcome returns that of the check with the name. It is empty when there is no such check.
func (r Result) Outcome(name string) string { return r.Check(name).Outcome }

// Check returns the check with the name, or the zero value.
func (r Result) Check(name string) Check {
	for _, check := range r.Checks {
		if check.Name == name {
			return check
		}
	}
	return Check{}
}
