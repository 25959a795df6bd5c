package running

import (
	"errors"
	"io/fs"
	"net/netip"
	"slices"
	"strings"

	"github.com/cloudflare/ipvs"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/nfnl"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/live"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// readProxies returns the Services of each mode that has rules, with the mode in use first. A live kube-proxy tells which
// that is. Otherwise it is the one that a packet meets first.
func readProxies(inUse node.Mode, seen node.Network) (proxies []live.Proxy, unread string) {
	found := map[node.Mode][]live.Service{}
	var problems []error
	read := func(mode node.Mode, services []live.Service, err error) {
		found[mode], problems = append(found[mode], services...), append(problems, err)
	}
	var conn *nfnl.Conn
	if netfilter.NFTablesIsLive() {
		var err error
		if conn, err = nfnl.Open(); err != nil {
			return nil, err.Error()
		}
		defer conn.Close()
	}
	for _, family := range families {
		var services []live.Service
		var err error
		if conn != nil {
			services, err = nftablesServices(conn, family)
			read(node.NFTables, services, err)
			services, err = iptablesServices(conn, family)
		}
		if len(services) == 0 && err == nil {
			services, err = legacyServices(family)
		}
		read(node.IPTables, services, err)
	}
	if link, has := lists.Find(seen.Links, func(l node.Link) bool { return l.Name == catalog.IPVSLink }); has && files.Exists("/proc/net/ip_vs") {
		services, err := ipvsServices(link)
		read(node.IPVS, services, err)
	}
	if err := errors.Join(problems...); err != nil {
		return nil, "kube-proxy's rules cannot be read: " + strings.ReplaceAll(err.Error(), "\n", "; ")
	}
	for _, mode := range lists.Union([]node.Mode{inUse}, node.NFTables, node.IPTables, node.IPVS) {
		if services := found[mode]; len(services) > 0 || mode == inUse && mode != "" {
			proxies = append(proxies, live.Proxy{Mode: mode, Services: sorted(services)})
		}
	}
	return proxies, ""
}

func sorted(services []live.Service) []live.Service {
	for i, service := range services {
		slices.SortFunc(service.Endpoints, netip.AddrPort.Compare)
		services[i].Endpoints = slices.Compact(service.Endpoints)
	}
	slices.SortStableFunc(services, func(a, b live.Service) int { return a.Compare(b.Port) })
	return slices.CompactFunc(services, func(a, b live.Service) bool { return a.Port == b.Port })
}

// ipvsServices are those at the addresses of kube-proxy's link, which leaves out the NodePorts and what others have added.
func ipvsServices(link node.Link) (services []live.Service, err error) {
	addresses := map[netip.Addr]bool{}
	for _, prefix := range link.Addresses {
		addresses[prefix.Addr()] = true
	}
	err = netfilter.WithIPVS(func(client ipvs.Client) error {
		virtual, err := client.Services()
		for _, v := range virtual {
			if !addresses[v.Address] {
				continue
			}
			service := live.Service{Port: live.Port{Protocol: uint8(v.Protocol), At: netip.AddrPortFrom(v.Address, v.Port)}}
			// It may have gone meanwhile.
			servers, _ := client.Destinations(v.Service)
			for _, server := range servers {
				// One that is being drained has no weight.
				if server.Weight > 0 {
					service.Endpoints = append(service.Endpoints, netip.AddrPortFrom(server.Address, server.Port))
				}
			}
			services = append(services, service)
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return services, err
}

// proxyRule is what matters of a rule of kube-proxy's, in any dialect.
type proxyRule struct {
	chain string
	// port is what it matches, where it matches one.
	port live.Port
	name string
	// jump is a chain, and set a map that holds more of them, or endpoints.
	jump, set string
	endpoint  netip.AddrPort
	drops     bool
}

// serviceName is the NAMESPACE/NAME at the beginning of a comment.
func serviceName(comment string) string {
	name, _, _ := strings.Cut(comment, " ")
	name, _, _ = strings.Cut(name, ":")
	if parts := strings.Split(name, "/"); len(parts) >= 2 {
		return parts[0] + "/" + parts[1]
	}
	return ""
}

// The chains of iptables mode.
const servicesChain, serviceChains, localChains, endpointChains = "KUBE-SERVICES", "KUBE-SVC-", "KUBE-SVL-", "KUBE-SEP-"

// matters keeps the memory small, since a large node has a hundred thousand rules.
func (r proxyRule) matters() bool {
	return r.chain == servicesChain && r.port.At.Addr().IsValid() || r.endpoint.IsValid() && strings.HasPrefix(r.chain, endpointChains) ||
		strings.HasPrefix(r.jump, endpointChains)
}

// followIPTables goes from each cluster address to its endpoints. The filter table has the Services without any.
// rulesOf returns the rules of a chain that matter.
func followIPTables(rulesOf func(table, chain string) []proxyRule) (services []live.Service) {
	for _, rule := range rulesOf("nat", servicesChain) {
		if !lists.HasAnyPrefix(rule.jump, serviceChains, localChains) {
			continue
		}
		service := live.Service{Port: rule.port, Name: rule.name, Local: strings.HasPrefix(rule.jump, localChains)}
		for _, choice := range rulesOf("nat", rule.jump) {
			if last, has := lists.Find(rulesOf("nat", choice.jump), func(r proxyRule) bool { return r.endpoint.IsValid() }); has {
				service.Endpoints = append(service.Endpoints, last.endpoint)
			}
		}
		service.Unknown = len(service.Endpoints) == 0
		services = append(services, service)
	}
	for _, rule := range rulesOf("filter", servicesChain) {
		if rule.port.At.Port() != 0 {
			services = append(services, live.Service{Port: rule.port, Name: rule.name, Local: rule.drops})
		}
	}
	return services
}
