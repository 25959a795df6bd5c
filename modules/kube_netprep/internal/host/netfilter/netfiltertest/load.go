package netfiltertest

import "kube_netprep/molecule/lab"

// Load runs scripts on a host from a file, since they can be longer than a command line.
func Load(h *lab.Host, scripts ...string) {
	for _, script := range scripts {
		h.WriteFile("/tmp/load.sh", script)
		h.Sh("sh -e /tmp/load.sh")
	}
}
