package spec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/schemas"
)

// Schema is the keywords of a JSON schema that coercion and documentation read.
type Schema struct {
	// Name is the key of a property.
	Name string `json:"-"`

	Description string `json:"description"`
	// Type is a name, or a list of names.
	Type       any        `json:"type"`
	Default    any        `json:"default"`
	Enum       []string   `json:"enum"`
	Format     string     `json:"format"`
	Minimum    int        `json:"minimum"`
	Maximum    int        `json:"maximum"`
	Items      *Schema    `json:"items"`
	Properties Properties `json:"properties"`
	Required   []string   `json:"required"`

	// The $comment of options.json explains these.
	Kubespray bool            `json:"x-kubespray"`
	OfPlugin  bool            `json:"x-plugin"`
	Unset     string          `json:"x-unset"`
	Words     map[string]bool `json:"x-words"`
	Expected  string          `json:"x-expected"`
}

// Properties are in the order of their file.
type Properties []*Schema

// UnmarshalJSON reads a JSON object of schemas.
func (p *Properties) UnmarshalJSON(content []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(content))
	if _, err := decoder.Token(); err != nil {
		return err
	}
	for decoder.More() {
		name, err := decoder.Token()
		if err != nil {
			return err
		}
		property := &Schema{Name: fmt.Sprint(name)}
		if err := decoder.Decode(property); err != nil {
			return err
		}
		*p = append(*p, property)
	}
	return nil
}

// Named returns a property, or nil.
func (p Properties) Named(name string) *Schema {
	for _, property := range p {
		if property.Name == name {
			return property
		}
	}
	return nil
}

func (p Properties) names() []string {
	names := make([]string, len(p))
	for i, property := range p {
		names[i] = property.Name
	}
	return names
}

// Choices are the values that an option, or each of its items, may have. They are nil when any will do.
func (s *Schema) Choices() []string {
	if s.Items != nil {
		return s.Items.Enum
	}
	return s.Enum
}

// AnsibleType is Ansible's name for the type.
func (s *Schema) AnsibleType() string {
	switch s.Type {
	case "boolean":
		return "bool"
	case "integer":
		return "int"
	case "array":
		return "list"
	case "object":
		return "dict"
	}
	return "str"
}

// Load reads a file of the schemas folder.
func Load(schemaFile string) (*Schema, error) {
	content, err := schemas.Files.ReadFile(schemaFile)
	if err != nil {
		return nil, err
	}
	schema := &Schema{}
	err = json.Unmarshal(content, schema)
	for _, property := range schema.Properties {
		if items := property.Items; items != nil && items.Format == findingCode {
			items.Enum = lists.Map(finding.Codes(), func(code node.Code) string { return string(code) })
		}
	}
	return schema, err
}

var options = sync.OnceValue(func() Properties { return must(Load("options.json")).Properties })

// must is for what only a broken build can make fail.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var compiledFiles sync.Map

// CompileAhead lets another core compile schemas that will soon be needed, which is a tenth of a short run.
func CompileAhead(schemaFiles ...string) {
	go func() {
		for _, file := range schemaFiles {
			_, _ = compileFile(file) // Whoever needs the schema gets the same error.
		}
	}()
}

func compileFile(schemaFile string) (*jsonschema.Schema, error) {
	once, _ := compiledFiles.LoadOrStore(schemaFile, sync.OnceValues(func() (*jsonschema.Schema, error) { return compile(schemaFile) }))
	return once.(func() (*jsonschema.Schema, error))()
}

func compile(schemaFile string) (*jsonschema.Schema, error) {
	source, err := schemas.Files.ReadFile(schemaFile)
	if err != nil {
		return nil, err
	}
	compiler, url := jsonschema.NewCompiler(), "schema:///"+schemaFile
	if err := compiler.AddResource(url, bytes.NewReader(source)); err != nil {
		return nil, err
	}
	return compiler.Compile(url)
}

// Validate checks a JSON document against a file of the schemas folder. The error names each place that is wrong.
func Validate(schemaFile string, document []byte) error {
	schema, err := compileFile(schemaFile)
	if err != nil {
		return err
	}
	var value any
	if err := json.Unmarshal(document, &value); err != nil {
		return err
	}
	var faults []string
	for _, violation := range violations(schema.Validate(value)) {
		faults = append(faults, strings.TrimPrefix(violation.InstanceLocation+": "+violation.Message, ": "))
	}
	if faults == nil {
		return nil
	}
	return errors.New(strings.Join(faults, "; "))
}

// violations are the root causes of a failed validation.
func violations(err error) []*jsonschema.ValidationError {
	var failure *jsonschema.ValidationError
	switch {
	case err == nil:
		return nil
	case !errors.As(err, &failure):
		return []*jsonschema.ValidationError{{Message: err.Error()}}
	case len(failure.Causes) == 0:
		return []*jsonschema.ValidationError{failure}
	}
	var causes []*jsonschema.ValidationError
	for _, cause := range failure.Causes {
		causes = append(causes, violations(cause)...)
	}
	return causes
}
