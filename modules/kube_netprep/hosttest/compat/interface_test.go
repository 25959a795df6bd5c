package compat

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/molecule/lab"
)

var (
	record   = flag.String("record", "", "write testdata for this release")
	checkout = flag.String("checkout", "", "the source of the release that is recorded")
)

func releases(t *testing.T) []string {
	dirs, err := filepath.Glob("testdata/*")
	require.NoError(t, err)
	require.NotEmpty(t, dirs)
	return dirs
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(text)
}

func save(t *testing.T, name, content string) {
	path := filepath.Join("testdata", *record, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
}

func TestNothingThatWasReleasedIsMissing(t *testing.T) {
	if *record != "" {
		save(t, "interface.txt", strings.Join(publicInterface(t, *checkout), "\n")+"\n")
	}
	root, err := lab.RepoRoot()
	require.NoError(t, err)
	offered := publicInterface(t, root)
	for _, release := range releases(t) {
		released := strings.Split(strings.TrimSpace(read(t, release, "interface.txt")), "\n")
		assert.Empty(t, slices.DeleteFunc(released, func(line string) bool { return slices.Contains(offered, line) }), "missing since %s", release)
	}
}

// publicInterface lists, a line each, what a playbook or a program may rely on.
func publicInterface(t *testing.T, root string) []string {
	options := loadSchema(t, root, "options.json")
	findings := captures("", `(?m)^## ([a-z0-9_]+)$`, read(t, root, "docs/findings.md"))
	// The schema of later releases leaves these choices to the declared findings.
	if waivable := options.Properties["ignore_findings"].Items; waivable.Enum == nil {
		waivable.Enum = lists.Map(findings, func(code string) any { return code })
	}
	lines := slices.Concat(
		options.describe("option", nil), loadSchema(t, root, "result.json").describe("result", nil),
		lists.Map(findings, func(code string) string { return "finding " + code }),
		collection(t, root), flags(t, root))
	slices.Sort(lines)
	return slices.Compact(lines)
}

func captures(prefix, pattern, text string) (lines []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		lines = append(lines, prefix+match[1])
	}
	return lines
}

type schema struct {
	Ref                     string `json:"$ref"`
	Type, Default           any
	Enum                    []any
	Required                []string
	Items, Else             *schema
	Properties, Definitions map[string]*schema
}

func loadSchema(t *testing.T, root, name string) (s *schema) {
	require.NoError(t, json.Unmarshal([]byte(read(t, root, "schemas", name)), &s))
	return s
}

func (s *schema) describe(path string, definitions map[string]*schema) []string {
	if definitions == nil {
		definitions = s.Definitions
	}
	if s.Ref != "" {
		return definitions[filepath.Base(s.Ref)].describe(path, definitions)
	}
	lines := []string{path}
	types, several := s.Type.([]any)
	if !several && s.Type != nil {
		types = []any{s.Type}
	}
	for _, kind := range types {
		lines = append(lines, fmt.Sprint(path, " type ", kind))
	}
	for _, choice := range s.Enum {
		lines = append(lines, fmt.Sprint(path, " choice ", choice))
	}
	if s.Default != nil {
		lines = append(lines, fmt.Sprint(path, " default ", s.Default))
	}
	required := s.Required
	if s.Else != nil {
		required = slices.Concat(required, s.Else.Required)
	}
	for _, key := range required {
		if strings.HasPrefix(path, "result") {
			lines = append(lines, path+"."+key+" is always there")
		}
	}
	for key, property := range s.Properties {
		lines = append(lines, property.describe(path+"."+key, definitions)...)
	}
	if s.Items != nil {
		lines = append(lines, s.Items.describe(path+"[]", definitions)...)
	}
	if len(lines) > 1 {
		return lines[1:]
	}
	return lines
}

// collection lists the playbooks, and the role's entry points, variables and defaults.
func collection(t *testing.T, root string) (lines []string) {
	role := filepath.Join(root, "ansible/roles/kube_netprep")
	var meta struct {
		Specs map[string]struct{ Options map[string]any } `yaml:"argument_specs"`
	}
	require.NoError(t, yaml.Unmarshal([]byte(read(t, role, "meta/argument_specs.yml")), &meta))
	// main is documented under the name prepare, which imports it.
	if prepare, found := meta.Specs["prepare"]; found {
		meta.Specs["main"] = prepare
	}
	for entry, spec := range meta.Specs {
		require.FileExists(t, filepath.Join(role, "tasks", entry+".yml"))
		lines = append(lines, "role entry point "+entry)
		for variable := range spec.Options {
			lines = append(lines, "role entry point "+entry+" reads "+variable)
		}
	}
	var defaults map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(read(t, role, "defaults/main.yml")), &defaults))
	for variable, value := range defaults {
		text, err := json.Marshal(value)
		require.NoError(t, err)
		lines = append(lines, fmt.Sprintf("role default %s %s", variable, text))
	}

	tasks, err := filepath.Glob(filepath.Join(role, "tasks/*.yml"))
	require.NoError(t, err)
	for _, file := range tasks {
		lines = append(lines, captures("role sets ", `\b(kube_netprep_result|kube_netprep_report|ipvs_required)\b`, read(t, file))...)
	}
	playbooks, err := filepath.Glob(filepath.Join(root, "ansible/playbooks/*.yml"))
	require.NoError(t, err)
	for _, file := range playbooks {
		name := "playbook " + strings.TrimSuffix(filepath.Base(file), ".yml")
		lines = append(append(lines, name), captures(name+" reads ", `(?m)^[- ] hosts:.*\b(kube_netprep_hosts)\b`, read(t, file))...)
	}
	return lines
}

// flags lists the flags that the help of the command names.
func flags(t *testing.T, root string) (lines []string) {
	binary := filepath.Join(t.TempDir(), "kube_netprep")
	build := exec.Command("go", "build", "-o", binary, "./modules/kube_netprep")
	build.Dir = root
	out, err := build.CombinedOutput()
	require.NoError(t, err, "%s", out)

	help, err := exec.Command(binary, "--help").Output()
	require.NoError(t, err)
	// Only these are run: any other would look at this machine or change it.
	for _, harmless := range []string{"-h", "--help", "--version"} {
		if out, err := exec.Command(binary, harmless).Output(); err == nil && strings.Contains(string(out), "kube_netprep") {
			lines = append(lines, "flag "+harmless+" answers")
		}
	}
	return append(lines, captures("flag ", `\s(--[a-z][a-z-]*)`, string(help))...)
}
