// Package search asks the host's name servers whether a search domain has an address for every name.
package search

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/probe/dial"
)

const (
	dnsPort = 53
	// patience is for each server.
	patience = 2 * time.Second
)

// Ask looks a random name up under each domain, at the first server that answers. It goes around the host's
// nsswitch.conf and /etc/hosts, as a pod does.
func Ask(servers []netip.Addr, domains []string) []node.SearchAnswer {
	answers := make([]node.SearchAnswer, len(domains))
	var queries sync.WaitGroup
	for i, domain := range domains {
		queries.Go(func() { answers[i] = ask(servers, domain) })
	}
	queries.Wait()
	return answers
}

func ask(servers []netip.Addr, domain string) node.SearchAnswer {
	answer := node.SearchAnswer{Domain: domain}
	talk := dial.Lookup(fmt.Sprintf("kube-netprep-%016x.%s", rand.Uint64(), domain), false,
		func(found netip.Addr) { answer.Address = found }, dnsmessage.RCodeSuccess, dnsmessage.RCodeNameError)
	for _, server := range servers {
		query := dial.Test{Protocol: dial.UDP, To: dial.End{At: netip.AddrPortFrom(server, dnsPort)}, Talk: talk}
		if answer.Answered = query.TryFor(patience) == nil; answer.Answered {
			break
		}
	}
	return answer
}
