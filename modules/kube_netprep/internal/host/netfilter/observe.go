// Package netfilter lists and removes nft tables, iptables chains of both back ends, ipsets, IPVS services and links.
// It starts no program.
package netfilter

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/nfnl"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/xtables"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// Observe lists what this network namespace holds. It loads no module and creates no table.
func Observe() node.Netfilter {
	var seen node.Netfilter
	var problems []string
	root := os.DirFS("/")
	note := func(subject string, err error) {
		if err != nil {
			problems = append(problems, fmt.Sprintf("cannot list %s: %v", subject, err))
		}
	}
	if nfnetlinkIsLive(root) {
		conn, err := nfnl.Open()
		note("nft tables and ipsets", err)
		if err == nil {
			defer conn.Close()
			if mayAsk(root, "nf_tables", "nft_do_chain") {
				note("nft tables", unlessAbsent(observeNFT(conn, &seen)))
			}
			if mayAsk(root, "ip_set", "ip_set_type_register") {
				note("ipsets", unlessAbsent(observeSets(conn, &seen)))
			}
		}
	}
	for _, family := range []xtables.Family{xtables.IPv4, xtables.IPv6} {
		note("legacy "+family.Name+" tables", observeLegacy(family, &seen))
	}
	if hasServices(root) {
		note("IPVS services", observeServices(&seen))
	}
	seen.Unreadable = strings.Join(problems, "; ")
	return seen
}

// unlessAbsent drops the error with which nfnetlink says that the kernel has no such subsystem.
func unlessAbsent(err error) error {
	if errors.Is(err, unix.EINVAL) {
		return nil
	}
	return err
}
