package main

import (
	"encoding/json"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/spec"
)

// inventoryTable is the part of the catalog that the role's Python reads, with the options that are kubespray's variables too.
func inventoryTable(options *spec.Schema) (string, error) {
	table := struct {
		Notice  string   `json:"notice"`
		Options []string `json:"options"`
		catalog.Inventories
	}{Notice: "Written by make generate from catalog/inventory.go and schemas/options.json.", Inventories: catalog.InventoryNames()}
	for _, option := range options.Properties {
		if option.Kubespray {
			table.Options = append(table.Options, option.Name)
		}
	}
	text, err := json.MarshalIndent(table, "", "  ")
	return string(text) + "\n", err
}
