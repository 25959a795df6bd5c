// Package schemas embeds the JSON schemas that define kube_netprep's options, result and state file.
package schemas

import "embed"

// Files holds options.json, result.json, state.json, and the earlier formats of that one.
//
//go:embed *.json
var Files embed.FS
