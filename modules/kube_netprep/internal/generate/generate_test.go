package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"kube_netprep/modules/kube_netprep/internal/spec"
	"kube_netprep/molecule/lab"
)

func TestGeneratedFilesAreCurrent(t *testing.T) {
	files, err := outputs()
	require.NoError(t, err)
	for name, want := range files {
		got, err := os.ReadFile(filepath.Join(repository, name))
		require.NoError(t, err)
		assert.True(t, want == string(got), "%s is stale: run go generate ./...", name)
	}
}

func TestTheModuleAcceptsItsExamples(t *testing.T) {
	var tasks []map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(examples), &tasks))
	calls := 0
	for _, task := range tasks {
		if given, isOurs := task[collectionModule]; isOurs {
			calls++
			args, _ := given.(map[string]any)
			_, _, problems := spec.Parse(args)
			assert.Empty(t, problems, task["name"])
		}
	}
	assert.NotZero(t, calls)
}

// workspace holds the generated files, and empty stand-ins for the module and the role's tasks.
type workspace struct{ root, bin string }

func newWorkspace(t *testing.T, tool string) workspace {
	w := workspace{t.TempDir(), lab.Tool(t, tool)}
	require.NoError(t, write(w.root))
	w.put(t, "library/kube_netprep", "#!/bin/sh\n")
	for _, point := range entryPoints {
		w.put(t, "roles/kube_netprep/tasks/"+point.name+".yml", "[]")
	}
	return w
}

func (w workspace) put(t *testing.T, name, content string) {
	path := filepath.Join(w.root, "ansible", name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
}

func (w workspace) run(t *testing.T, program string, args ...string) string {
	command := exec.Command(filepath.Join(w.bin, program), args...)
	command.Dir = filepath.Join(w.root, "ansible")
	command.Env = append(os.Environ(), "LC_ALL=C.UTF-8", "ANSIBLE_HOME="+w.root, "ANSIBLE_LIBRARY=library")
	out, err := command.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

func TestAnsibleReadsWhatIsGenerated(t *testing.T) {
	options, err := spec.Load("options.json")
	require.NoError(t, err)
	for _, tool := range []string{"ansible-2.15", "ansible-2.20"} {
		t.Run(tool, func(t *testing.T) {
			w := newWorkspace(t, tool)
			var pages map[string]struct {
				Doc struct {
					Options map[string]struct {
						Default any
						Choices []string
					}
				}
				Return map[string]any
			}
			require.NoError(t, json.Unmarshal([]byte(w.run(t, "ansible-doc", "--json", "kube_netprep")), &pages))
			page := pages["kube_netprep"]
			assert.Len(t, page.Doc.Options, len(options.Properties))
			for _, option := range options.Properties {
				assert.Equal(t, option.Default, page.Doc.Options[option.Name].Default, option.Name)
				assert.Equal(t, option.Choices(), page.Doc.Options[option.Name].Choices, option.Name)
			}
			assert.Contains(t, page.Return, "ipvs_required")
			assert.Contains(t, w.run(t, "ansible-doc", "kube_netprep"), "Reset a node that has left the cluster")

			w.put(t, "play.yml", `
- hosts: all
  gather_facts: false
  vars: {kube_proxy_mode: " IPVS", kube_vip_address: null, ipv6_stack: "", additional_sysctl: {a.b: 1}, cilium_kube_proxy_replacement: strict}
  tasks: [import_role: {name: kube_netprep, tasks_from: prepare}]`)
			assert.Contains(t, w.run(t, "ansible-playbook", "--connection=local", "--inventory=nowhere,", "play.yml"), "ok=1 ")
		})
	}
}
