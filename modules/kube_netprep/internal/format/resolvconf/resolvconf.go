// Package resolvconf reads resolv.conf as kubelet does.
package resolvconf

import (
	"net/netip"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/lists"
)

// mostServers is how many name servers the C library uses, and kubelet hands on.
const mostServers = 3

// Parse returns the name servers and the search domains. Of several search lines the last counts.
func Parse(text string) (servers []netip.Addr, search []string) {
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		switch fields := strings.Fields(line); {
		case len(fields) == 0:
		case fields[0] == "nameserver" && len(fields) > 1:
			if server, err := netip.ParseAddr(fields[1]); err == nil && len(servers) < mostServers {
				servers = append(servers, server.Unmap())
			}
		case fields[0] == "search":
			search = nil
			for _, domain := range fields[1:] {
				if domain != "." {
					search = lists.Union(search, strings.TrimSuffix(domain, "."))
				}
			}
		}
	}
	return servers, search
}
