// Package ansible speaks Ansible's protocol for binary modules: a file of arguments in, one line of JSON out.
package ansible

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode/utf8"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// Arguments past these limits are refused before anything looks at them.
const (
	MaxBytes = 1 << 20
	MaxDepth = 32
	MaxItems = 1000
)

// Request is what Ansible asks of the module.
type Request struct {
	// Args are the task's arguments, without Ansible's own. Numbers are json.Number.
	Args                   map[string]any
	CheckMode, Diff, NoLog bool
	// Verbosity is the number of times that -v was given.
	Verbosity int
	Inventory node.Inventory
}

// InventoryKey is the argument in which the role passes a node.Inventory. It is no option, and is never recorded.
const InventoryKey = "_kube_netprep_inventory"

// StandardInput is the path that stands for it. After sudo, a process may read its input but not open /dev/stdin.
const StandardInput = "-"

// ReadRequest reads the file that Ansible names as the module's only argument.
func ReadRequest(path string) (Request, error) {
	content, err := readLimited(path)
	if err != nil {
		return Request{}, fmt.Errorf("cannot read the arguments file: %w", err)
	}
	return ParseRequest(content)
}

func readLimited(path string) ([]byte, error) {
	if path == StandardInput {
		return io.ReadAll(io.LimitReader(os.Stdin, MaxBytes+1))
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(io.LimitReader(file, MaxBytes+1))
	return content, errors.Join(err, file.Close())
}

// ParseRequest reads the content of an arguments file.
func ParseRequest(content []byte) (Request, error) {
	args, err := parseObject(content)
	if err != nil {
		return Request{}, err
	}
	// Ansible's guide to debugging a module by hand wraps the arguments in this key.
	if inner, wrapped := args["ANSIBLE_MODULE_ARGS"].(map[string]any); wrapped && len(args) == 1 {
		args = inner
	}
	request := Request{Args: args}
	if notes, given := args[InventoryKey]; given {
		delete(args, InventoryKey)
		text, _ := json.Marshal(notes) // It was JSON a moment ago.
		if err := json.Unmarshal(text, &request.Inventory); err != nil {
			return Request{}, fmt.Errorf("%s is for the role alone: %w", InventoryKey, err)
		}
	}
	request.Verbosity, _ = strconv.Atoi(fmt.Sprint(args["_ansible_verbosity"]))
	flags := map[string]*bool{
		"_ansible_check_mode": &request.CheckMode,
		"_ansible_diff":       &request.Diff,
		"_ansible_no_log":     &request.NoLog,
	}
	for key, value := range args {
		if !strings.HasPrefix(key, "_ansible_") {
			continue
		}
		delete(args, key)
		if meansCheckMode(key) {
			return Request{}, fmt.Errorf("%.80s is not known, and was probably meant for a dry run; write _ansible_check_mode", key)
		}
		if flag, known := flags[key]; known && value != nil {
			// A guess could turn a dry run into a real one.
			if *flag, known = Bool(value); !known {
				return Request{}, fmt.Errorf("%s must be true or false", key)
			}
		}
	}
	return request, nil
}

// meansCheckMode reports whether a key is a near miss of _ansible_check_mode. Ignoring one would make real changes.
// Other unknown keys must be ignored, because each version of Ansible sends its own set.
func meansCheckMode(key string) bool {
	name := strings.NewReplacer("_", "", "-", "", " ", "").Replace(strings.ToLower(strings.TrimPrefix(key, "_ansible_")))
	const longest = 32
	return key != "_ansible_check_mode" && len(name) <= longest &&
		(words.Slips(name, "checkmode") <= 2 || words.Slips(name, "check") <= 1 || words.Slips(name, "dryrun") <= 1 || name == "checkonly")
}

// Bool reads a JSON value as Ansible reads a boolean.
func Bool(value any) (result, ok bool) {
	switch v := value.(type) {
	case bool:
		return v, true
	case json.Number:
		number, err := v.Float64()
		return number == 1, err == nil && (number == 0 || number == 1)
	case string:
		switch strings.ToLower(strings.TrimSpace(v)) {
		case "true", "yes", "on", "1", "y", "t":
			return true, true
		case "false", "no", "off", "0", "n", "f":
			return false, true
		}
	}
	return false, false
}

func parseObject(content []byte) (map[string]any, error) {
	if len(content) > MaxBytes {
		return nil, errors.New("the arguments are larger than 1 MiB")
	}
	if !utf8.Valid(content) {
		return nil, errors.New("the arguments file is not UTF-8 text")
	}
	content = bytes.TrimPrefix(content, []byte("\ufeff"))
	if len(bytes.TrimSpace(content)) == 0 {
		return nil, errors.New("the arguments file is empty; it must hold a JSON object, {} for the defaults")
	}
	value, err := DecodeJSON(content)
	var syntax *json.SyntaxError
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, fmt.Errorf("the arguments file is cut off after %d bytes", len(content))
	case errors.As(err, &syntax):
		return nil, fmt.Errorf("the arguments file is not valid JSON: %w", err)
	case err != nil:
		return nil, fmt.Errorf("the arguments are refused: %w", err)
	}
	args, isObject := value.(map[string]any)
	if !isObject {
		return nil, errors.New("the arguments file must hold a JSON object")
	}
	return args, nil
}
