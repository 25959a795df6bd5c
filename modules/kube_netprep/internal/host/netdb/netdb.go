// Package netdb finds ports and protocols by their names.
package netdb

import (
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
)

// Of returns a function that finds a name's number in a host's /etc/services or /etc/protocols, or the empty string.
func Of(r hostfs.Root) func(database, name string) string {
	texts := map[string]string{}
	return func(database, name string) string {
		if _, read := texts[database]; !read {
			texts[database] = r.Text(database)
		}
		for line := range strings.Lines(texts[database]) {
			entry, _, _ := strings.Cut(line, "#")
			if !strings.Contains(entry, name) {
				continue
			}
			if fields := strings.Fields(entry); len(fields) > 1 && slices.Contains(fields, name) {
				number, _, _ := strings.Cut(fields[1], "/")
				return number
			}
		}
		return ""
	}
}
