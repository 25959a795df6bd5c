// Package search asks the host's own resolver whether a search domain has an address for every name.
package search

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// patience is for all domains together.
const patience = 3 * time.Second

// Ask sends one query for each domain, for a random name under it.
func Ask(domains []string) []node.SearchAnswer {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	answers := make([]node.SearchAnswer, len(domains))
	var queries sync.WaitGroup
	for i, domain := range domains {
		queries.Go(func() { answers[i] = ask(ctx, domain) })
	}
	queries.Wait()
	return answers
}

func ask(ctx context.Context, domain string) node.SearchAnswer {
	// The dot at the end keeps the resolver from adding search domains of its own.
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip4", fmt.Sprintf("kube-netprep-%016x.%s.", rand.Uint64(), domain))
	if len(addresses) > 0 {
		return node.SearchAnswer{Domain: domain, Answered: true, Address: addresses[0].Unmap()}
	}
	failure, fromResolver := errors.AsType[*net.DNSError](err)
	return node.SearchAnswer{Domain: domain, Answered: fromResolver && failure.IsNotFound}
}
