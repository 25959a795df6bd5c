// Command generate writes the documentation and the argument specs that follow from the schemas and the catalog.
package main

//go:generate go run . ../../../..

import (
	"log"
	"os"
	"path/filepath"

	"kube_netprep/modules/kube_netprep/internal/spec"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: generate REPOSITORY")
	}
	if err := write(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func write(root string) error {
	files, err := outputs()
	if err != nil {
		return err
	}
	for name, content := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// outputs are the generated files, by their path in the repository.
func outputs() (map[string]string, error) {
	options, err := spec.Load("options.json")
	if err != nil {
		return nil, err
	}
	result, err := spec.Load("result.json")
	if err != nil {
		return nil, err
	}
	specs, err := argumentSpecs(options)
	if err != nil {
		return nil, err
	}
	inventories, err := inventoryTable(options)
	if err != nil {
		return nil, err
	}
	history, err := readReleases()
	if err != nil {
		return nil, err
	}
	return map[string]string{
		"ansible/plugins/plugin_utils/inventory/catalog.json": inventories,
		"ansible/library/kube_netprep.yml":                    moduleDoc("kube_netprep", options, result, history),
		"ansible/plugins/modules/kube_netprep.yml":            moduleDoc(collectionModule, options, result, history),
		"ansible/roles/kube_netprep/meta/argument_specs.yml":  specs,
		"docs/options.md":      optionsPage(options, result),
		"docs/findings.md":     findingsPage(),
		"docs/requirements.md": requirementsPage(),
	}, nil
}
