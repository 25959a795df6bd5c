package lab

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
)

// The addresses of a node's eth0 unless a test chooses others, and those of the machine at its other end.
const (
	NodeIPv4    = "192.0.2.10"
	NodeIPv6    = "2001:db8::10"
	OutsideIPv4 = "192.0.2.1"
	OutsideIPv6 = "2001:db8::1"
)

// Uplink describes a node's eth0, which is one end of a veth pair. The zero value is the usual uplink.
type Uplink struct {
	// None leaves the node with its loopback interface only.
	None bool
	// Addresses are those of eth0. The default route of each family leads to the first address of the subnet.
	Addresses []netip.Prefix
	// Far is the node that holds the other end. Without a Bridge it is started and stopped with this
	// node, and has the gateways' addresses.
	Far *Machine
	// Port is the name of the other end, and Bridge that of the bridge on Far to which it belongs.
	Port, Bridge string
}

// Addresses replaces the addresses of a node's eth0, such as with "192.0.2.11/24".
func Addresses(prefixes ...string) Option {
	return func(c *Config) {
		c.Uplink.Addresses = nil
		for _, prefix := range prefixes {
			c.Uplink.Addresses = append(c.Uplink.Addresses, netip.MustParsePrefix(prefix))
		}
	}
}

// PluggedInto makes the other end of a node's eth0 a port of a bridge that another node already has.
func PluggedInto(far *Host, bridge, port string) Option {
	return func(c *Config) { c.Uplink.Far, c.Uplink.Bridge, c.Uplink.Port = far.Machine, bridge, port }
}

// NoUplink starts a node without eth0 and without routes.
func NoUplink() Option {
	return func(c *Config) { c.Uplink.None = true }
}

// Outside is the machine at the other end of a node's eth0. It has the node's layers, but files and
// processes of its own, and it forwards nothing. It keeps running while the node reboots, though its
// interface is then made anew.
func (h *Host) Outside() *Host {
	h.t.Helper()
	if h.Uplink.Far == nil {
		h.t.Fatalf("%s has no machine outside: only a node with an uplink has one", h.Name)
	}
	return &Host{Machine: h.Uplink.Far, t: h.t}
}

// ownsFar reports whether the machine at the other end exists for this node alone.
func (u Uplink) ownsFar() bool { return u.Far != nil && u.Bridge == "" }

// plugIn gives a node that has just started its eth0.
func (m *Machine) plugIn() (err error) {
	uplink := &m.Uplink
	if uplink.None {
		return nil
	}
	if uplink.Addresses == nil {
		Addresses(NodeIPv4+"/24", NodeIPv6+"/64")(&m.Config)
	}
	if uplink.Far == nil {
		uplink.Port = "eth0"
		outside := Config{Name: "outside", Layers: m.Layers, Detached: m.Detached, Uplink: Uplink{None: true}}
		if uplink.Far, err = startOn(m.Stack, outside); err != nil {
			return err
		}
	}
	network, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", m.PID))
	if err != nil {
		return err
	}
	defer func() { _ = network.Close() }()

	far := uplink.Far.Command("sh", "-ec", uplink.farScript())
	far.ExtraFiles = []*os.File{network}
	if _, err := output(far); err != nil {
		return err
	}
	_, err = output(m.Command("sh", "-ec", uplink.nearScript()))
	return err
}

// farScript makes the pair, with one end in the network namespace that is open as file 3.
func (u Uplink) farScript() string {
	commands := []string{fmt.Sprintf("link set %s up", u.Port)}
	if u.Bridge != "" {
		commands = append(commands, fmt.Sprintf("link set %s master %s", u.Port, u.Bridge))
	} else {
		for _, address := range u.Addresses {
			commands = append(commands, fmt.Sprintf("address replace %s/%d dev %s", gateway(address), address.Bits(), u.Port))
		}
	}
	// The kernel takes its time to remove the pair of the last boot.
	return fmt.Sprintf("ip link delete %[1]s 2>/dev/null || true\n"+
		"ip link add %[1]s type veth peer name eth0 address %[2]s netns /proc/self/fd/3\n", u.Port, u.hardwareAddress()) +
		configure(u.Port, commands)
}

func (u Uplink) nearScript() string {
	commands := []string{"link set eth0 up"}
	if u.Bridge != "" {
		// A veth pair would carry a burst of TCP as one huge packet, which no wire to a switch does.
		commands = append(commands, "link set eth0 gso_max_segs 1")
	}
	for _, address := range u.Addresses {
		commands = append(commands, fmt.Sprintf("address add %s dev eth0", address), fmt.Sprintf("route replace default via %s", gateway(address)))
	}
	return configure("eth0", commands)
}

// configure runs ip commands without duplicate address detection, so that IPv6 works at once.
func configure(link string, commands []string) string {
	return fmt.Sprintf("echo 0 >/proc/sys/net/ipv6/conf/%s/accept_dad\nip -batch - <<END\n%s\nEND\n", link, strings.Join(commands, "\n"))
}

// hardwareAddress is the same at each boot, so that what neighbours remember stays true.
func (u Uplink) hardwareAddress() net.HardwareAddr {
	address := u.Addresses[0].Addr().As16()
	return append(net.HardwareAddr{2, 0}, address[12:]...)
}

func gateway(address netip.Prefix) netip.Addr { return address.Masked().Addr().Next() }
