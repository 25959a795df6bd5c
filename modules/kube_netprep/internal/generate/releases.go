package main

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// repository is where go generate and go test find the project's root.
const repository = "../../../.."

// releases says which release first had an option or a result key. It reads what the compatibility test has recorded.
type releases struct {
	// first is by the name that the record has, such as option.kube_version.
	first map[string]string
	// next is the version in galaxy.yml, which brings whatever no release has had.
	next string
}

func readReleases() (releases, error) {
	var galaxy struct{ Version string }
	content, err := os.ReadFile(filepath.Join(repository, "galaxy.yml"))
	if err == nil {
		err = yaml.Unmarshal(content, &galaxy)
	}
	if err != nil {
		return releases{}, err
	}
	records, err := filepath.Glob(filepath.Join(repository, "modules/kube_netprep/hosttest/compat/testdata/*/interface.txt"))
	if err != nil {
		return releases{}, err
	}
	r := releases{map[string]string{}, galaxy.Version}
	for _, record := range records {
		if content, err = os.ReadFile(record); err != nil {
			return releases{}, err
		}
		version := filepath.Base(filepath.Dir(record))
		for line := range strings.Lines(string(content)) {
			name, _, _ := strings.Cut(line, " ")
			if known, had := r.first[name]; !had || isOlder(version, known) {
				r.first[name] = version
			}
		}
	}
	return r, nil
}

// mark gives an entry its version_added, unless it is as old as the module.
func (r releases) mark(entry yamlWriter, name string) {
	if version := cmp.Or(r.first[name], r.next); version != r.first["option"] {
		entry.set("version_added", version)
	}
}

func isOlder(a, b string) bool {
	first, second := node.VersionOf(a), node.VersionOf(b)
	return slices.Compare(first[:], second[:]) < 0
}
