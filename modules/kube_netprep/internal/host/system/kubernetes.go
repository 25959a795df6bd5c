package system

import (
	"cmp"
	"context"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"kube_netprep/modules/kube_netprep/internal/node"
)

const (
	kubeletPort = 10250
	metricsPort = 10249
	// answerTimeout is for the usual address, and once more for all the others together. It allows for a busy
	// kube-proxy, and costs nothing where nobody listens.
	answerTimeout = 3 * time.Second
)

var usualMetrics = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), metricsPort)

func observeKubernetes(processes []node.Process) node.Kubernetes {
	var k node.Kubernetes
	for _, process := range processes {
		if slices.Contains(kubernetesPrograms, process.Name) {
			k.Processes = append(k.Processes, process)
		}
	}
	if len(k.Processes) > 0 {
		if k.ProxyMode = askProxyMode(usualMetrics); k.ProxyMode == "" {
			k.ProxyMode = askProxyMode(thisHost.movedMetrics(k.Processes)...)
		}
	}
	if !surelyFree(kubeletPort) {
		k.KubeletPort = thisHost.portOwner(kubeletPort, k.Processes)
	}
	return k
}

// portOwner returns nil when nothing listens on the port. It looks at the likely owners first.
func (r root) portOwner(port uint16, likely []node.Process) *node.Process {
	for socket := range r.listeners() {
		if socket.address.Port() != port {
			continue
		}
		for _, process := range likely {
			if r.holds(process.PID, socket) {
				return &process
			}
		}
		// The last first: systemd keeps a copy of each socket that it opened for a service.
		for _, pid := range slices.Backward(r.userPIDs()) {
			if r.holds(pid, socket) {
				return &node.Process{PID: pid, Name: r.processName(pid)}
			}
		}
		return &node.Process{}
	}
	return nil
}

// movedMetrics returns the other addresses that kube-proxy itself listens on, the likeliest first.
func (r root) movedMetrics(processes []node.Process) []netip.AddrPort {
	owned := map[string]bool{}
	for _, process := range processes {
		if process.Name == kubeProxy {
			for inode := range r.sockets(process.PID) {
				owned[inode] = true
			}
		}
	}
	if len(owned) == 0 {
		return nil
	}
	var addresses []netip.AddrPort
	for socket := range r.listeners() {
		if address := reachable(socket.address); owned[socket.inode] && address != usualMetrics {
			addresses = append(addresses, address)
		}
	}
	// It also listens on a NodePort for each Service that has a health check.
	distance := func(a netip.AddrPort) int { return max(int(a.Port())-metricsPort, metricsPort-int(a.Port())) }
	slices.SortFunc(addresses, func(a, b netip.AddrPort) int { return cmp.Compare(distance(a), distance(b)) })
	return addresses
}

// reachable replaces a wildcard with IPv4's loopback, which kube-proxy's wildcard of either family covers.
func reachable(address netip.AddrPort) netip.AddrPort {
	if address.Addr().IsUnspecified() {
		return netip.AddrPortFrom(usualMetrics.Addr(), address.Port())
	}
	return address
}

// askProxyMode returns the first answer that is a mode.
func askProxyMode(addresses ...netip.AddrPort) node.Mode {
	deadline := time.Now().Add(answerTimeout)
	for _, address := range addresses {
		if mode := node.Mode(get(address, "/proxyMode", deadline)); slices.Contains(node.Modes, mode) {
			return mode
		}
	}
	return ""
}

// get returns the body of a short, successful answer. net/http would add megabytes to the program.
func get(address netip.AddrPort, page string, deadline time.Time) string {
	const answerLimit = 4096
	network := "tcp6"
	if address.Addr().Is4() {
		network = "tcp4"
	}
	dialer := net.Dialer{Deadline: deadline}
	conn, err := dialer.DialTCP(context.Background(), network, netip.AddrPort{}, address)
	if err != nil {
		return ""
	}
	defer func() { _ = conn.Close() }()
	if conn.SetDeadline(deadline) != nil {
		return ""
	}
	if _, err := io.WriteString(conn, "GET "+page+" HTTP/1.0\r\nHost: "+address.String()+"\r\n\r\n"); err != nil {
		return ""
	}
	// What arrived before a reset or the deadline still counts.
	answer, _ := io.ReadAll(io.LimitReader(conn, answerLimit))
	head, body, _ := strings.Cut(string(answer), "\r\n\r\n")
	if status := strings.Fields(head); len(status) < 2 || status[1] != "200" {
		return ""
	}
	return strings.TrimSpace(body)
}
