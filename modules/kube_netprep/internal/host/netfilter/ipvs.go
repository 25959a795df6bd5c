package netfilter

import (
	"errors"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"slices"

	"github.com/cloudflare/ipvs"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/node"
)

var protocolNames = map[ipvs.Protocol]string{ipvs.TCP: "tcp", ipvs.UDP: "udp", ipvs.SCTP: "sctp"}

// WithIPVS hands a client for the network namespace of the calling thread to use. It makes the kernel load ip_vs.
func WithIPVS(use func(ipvs.Client) error) error {
	client, err := ipvs.New()
	if err != nil {
		return err
	}
	if closer, ok := client.(io.Closer); ok {
		defer func() { _ = closer.Close() }()
	}
	return use(client)
}

func observeServices(seen *node.Netfilter) error {
	return WithIPVS(func(client ipvs.Client) error {
		services, err := client.Services()
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		seen.Objects = slices.Grow(seen.Objects, len(services))
		for _, s := range services {
			seen.Objects = append(seen.Objects, node.Object{Kind: node.KindService, Service: identityOf(s.Service)})
		}
		return err
	})
}

func identityOf(s ipvs.Service) node.Service {
	switch {
	case s.FWMark == 0:
		return node.Service{Protocol: protocolNames[s.Protocol], Address: netip.AddrPortFrom(s.Address, s.Port)}
	case s.Family == ipvs.INET6:
		return node.Service{Mark: s.FWMark, Address: netip.AddrPortFrom(netip.IPv6Unspecified(), 0)}
	}
	return node.Service{Mark: s.FWMark, Address: netip.AddrPortFrom(netip.IPv4Unspecified(), 0)}
}

func serviceOf(s node.Service) ipvs.Service {
	service := ipvs.Service{Family: ipvs.INET, Address: s.Address.Addr(), Port: s.Address.Port(), FWMark: s.Mark}
	if service.Address.Is6() {
		service.Family = ipvs.INET6
	}
	for number, name := range protocolNames {
		if name == s.Protocol {
			service.Protocol = number
		}
	}
	return service
}

func removeServices(services []*node.Object, left leftovers) {
	if len(services) == 0 || !hasServices(os.DirFS("/")) {
		return
	}
	err := WithIPVS(func(client ipvs.Client) error {
		for _, o := range services {
			if err := client.RemoveService(serviceOf(o.Service)); !errors.Is(err, unix.ESRCH) {
				left.note(*o, err)
			}
		}
		return nil
	})
	if err != nil {
		for _, o := range services {
			left[*o] = err
		}
	}
}
