package ansible

import (
	"bytes"
	"encoding/json"
	"io"
)

// List is a slice that is never null in JSON.
type List[T any] []T

// MarshalJSON writes a nil list as an empty one.
func (l List[T]) MarshalJSON() ([]byte, error) {
	if l == nil {
		return []byte("[]"), nil
	}
	return json.Marshal([]T(l))
}

// Response is the keys of a result that Ansible itself reads.
type Response struct {
	Changed    bool         `json:"changed"`
	Failed     bool         `json:"failed"`
	Msg        string       `json:"msg"`
	Warnings   List[string] `json:"warnings"`
	Diff       List[Diff]   `json:"diff"`
	Invocation Invocation   `json:"invocation"`
}

// Diff is one change as Ansible's diff mode shows it.
type Diff struct {
	BeforeHeader string `json:"before_header"`
	AfterHeader  string `json:"after_header"`
	Before       string `json:"before"`
	After        string `json:"after"`
}

// Invocation echoes the arguments.
type Invocation struct {
	ModuleArgs map[string]any `json:"module_args"`
}

// MarshalJSON writes missing arguments as an empty object.
func (i Invocation) MarshalJSON() ([]byte, error) {
	type plain Invocation
	if i.ModuleArgs == nil {
		i.ModuleArgs = map[string]any{}
	}
	return json.Marshal(plain(i))
}

// Failure is the response of a run that failed and changed nothing.
func Failure(msg string, args map[string]any) Response {
	return Response{Failed: true, Msg: msg, Invocation: Invocation{ModuleArgs: args}}
}

// Write prints a result as one line of valid UTF-8.
func Write(w io.Writer, result any) error {
	line, err := json.Marshal(result)
	if err != nil {
		return err
	}
	// Ansible splits the output into lines as Python does, and this is the one line end that the encoder leaves bare.
	line = bytes.ReplaceAll(line, []byte("\u0085"), []byte(`\u0085`))
	_, err = w.Write(append(line, '\n'))
	return err
}
