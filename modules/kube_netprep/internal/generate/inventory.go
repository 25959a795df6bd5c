package main

import (
	"encoding/json"

	"kube_netprep/modules/kube_netprep/internal/ansible"
	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/spec"
)

// inventoryTable is the part of the catalog that the role's Python reads, with the options that are kubespray's variables too.
func inventoryTable(options *spec.Schema) (string, error) {
	table := struct {
		Notice string `json:"notice"`
		// AllOptions are the module's, and Options those of them that kubespray has too.
		AllOptions []string `json:"all_options"`
		Options    []string `json:"options"`
		MaxItems   int      `json:"max_items"`
		catalog.Inventories
	}{Notice: "Written by make generate from catalog/inventory.go and schemas/options.json.", MaxItems: ansible.MaxItems, Inventories: catalog.InventoryNames()}
	for _, option := range options.Properties {
		table.AllOptions = append(table.AllOptions, option.Name)
		if option.Kubespray {
			table.Options = append(table.Options, option.Name)
		}
	}
	text, err := json.MarshalIndent(table, "", "  ")
	return string(text) + "\n", err
}
