package process

import (
	"bufio"
	"os"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// Served lists the sockets that other machines can reach, and who is connected to the TCP ones. It reads the kernel's
// whole table of connections, which takes long on a busy host.
func Served(r hostfs.Root) (listeners []node.Listener, callers []node.Peer) {
	serves := map[uint16]bool{}
	note := func(protocol node.Protocol) func(Listener) bool {
		return func(socket Listener) bool {
			if !socket.Address.Addr().IsLoopback() {
				listeners = append(listeners, node.Listener{Protocol: protocol, Address: socket.Address})
				serves[socket.Address.Port()] = serves[socket.Address.Port()] || protocol == node.TCP
			}
			return true
		}
	}
	Listeners(r)(note(node.TCP))
	readListeners(r, "udp6", note(node.UDP))
	readListeners(r, "udp", note(node.UDP))

	const established = "01"
	seen := map[node.Peer]bool{}
	for _, table := range []string{"tcp6", "tcp"} {
		file, err := os.Open(r.Path(ownNetwork + "/" + table))
		if err != nil {
			continue
		}
		for lines := bufio.NewScanner(file); lines.Scan(); {
			fields := strings.Fields(lines.Text())
			if len(fields) < 4 || fields[3] != established {
				continue
			}
			local, _ := parseSocketAddress(fields[1])
			remote, _ := parseSocketAddress(fields[2])
			if caller := (node.Peer{Address: remote.Addr(), Port: local.Port()}); serves[caller.Port] && !seen[caller] {
				seen[caller], callers = true, append(callers, caller)
			}
		}
		_ = file.Close()
	}
	return listeners, callers
}
