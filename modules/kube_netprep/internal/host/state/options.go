package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"

	"kube_netprep/modules/kube_netprep/internal/ansible"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// optionsMode keeps the options from other users, since they map the cluster's network and may hold a site's own settings.
const optionsMode = 0o600

// ReadOptions returns the arguments that were last applied, or nil when none are on record.
func ReadOptions() (map[string]any, error) {
	content, err := os.ReadFile(node.OptionsFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	request, err := ansible.ParseRequest(content)
	for _, name := range []string{"cluster_nodes", "cluster_clients"} {
		// Release 0.2.0 took a network with host bits, opened the whole network, and recorded it as it was written.
		networks, _ := request.Args[name].([]any)
		for i, network := range networks {
			if prefix, errPrefix := netip.ParsePrefix(fmt.Sprint(network)); errPrefix == nil && prefix != prefix.Masked() {
				networks[i] = prefix.Masked().String()
			}
		}
	}
	return request.Args, err
}

// WriteOptions records the arguments of a run, unless they are on record already. When that fails it removes the earlier
// ones, because applying those would take the host back.
func WriteOptions(args map[string]any) {
	content, err := json.MarshalIndent(args, "", "  ")
	text := string(content) + "\n"
	if seen, _ := observeFile(node.OptionsFile, optionsMode); !seen.Irregular && seen.Content == text {
		return
	}
	if err != nil || WriteFileAs(node.OptionsFile, text, optionsMode) != nil {
		_ = RemoveFile(node.OptionsFile)
	}
}

// IsPrepared reports whether a run has left its record.
func IsPrepared() bool { return exists(node.StateFile) }
