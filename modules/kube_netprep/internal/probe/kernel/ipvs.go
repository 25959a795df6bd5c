package kernel

import (
	"cmp"

	"github.com/cloudflare/ipvs"
	"github.com/cloudflare/ipvs/netmask"
	"github.com/vishvananda/netlink"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter"
)

// schedulers are told from the other modules named ip_vs_*, such as ip_vs_ftp.
var schedulers = []string{"rr", "wrr", "lc", "wlc", "lblc", "lblcr", "sh", "dh", "sed", "nq", "mh", "fo", "ovf", "twos"}

func (t *trial) tryIPVS() {
	t.try("reach IPVS", "ip_vs", func() error {
		return netfilter.WithIPVS(func(client ipvs.Client) error { _, err := client.Info(); return err })
	})
	for i, scheduler := range schedulers {
		t.try("add an IPVS service with the "+scheduler+" scheduler", "ip_vs_"+scheduler, func() error {
			return ipv4.addService(scheduler, servicePort+1+uint16(i), false)
		})
	}
}

// addService adds a service with session affinity.
func (s stack) addService(scheduler string, port uint16, withEndpoint bool) error {
	family, bits := ipvs.AddressFamily(s.family), s.virtual().BitLen()
	service := ipvs.Service{
		Family: family, Protocol: ipvs.TCP, Address: s.virtual(), Port: port, Scheduler: scheduler,
		Flags: ipvs.ServicePersistent, Timeout: 60, Netmask: netmask.MaskFrom(bits, bits),
	}
	return netfilter.WithIPVS(func(client ipvs.Client) error {
		if err := client.CreateService(service); err != nil || !withEndpoint {
			return err
		}
		return client.CreateDestination(service, ipvs.Destination{
			Family: family, Address: s.endpoint(), Port: endpointPort, Weight: 1, FwdMethod: ipvs.Masquerade,
		})
	})
}

// buildIPVSService follows kube-proxy: the virtual address is on a dummy link and in an ipset that marks for masquerade.
func (t *trial) buildIPVSService(s stack) (masquerades bool) {
	t.try("put an "+s.name+" address on the dummy link", "dummy", func() error {
		link, err := netlink.LinkByName(linkName("dummy"))
		if err != nil {
			return err
		}
		return addAddress(link, s.virtual())
	})
	scheduler := cmp.Or(t.Scheduler, "rr")
	t.do("add an "+s.name+" IPVS service with an endpoint", "ip_vs_"+scheduler, func() error {
		return s.addService(scheduler, servicePort, true)
	})

	// Without this setting IPVS hides its connections from NAT. In a container it may be read-only.
	if setSysctl("ipv4/vs/conntrack", "1") != nil {
		return false
	}
	index := t.setIndex(s, serviceSetType)
	return t.addMasquerade(s, append(when(index >= 0, inSet(index)), comment)...)
}
