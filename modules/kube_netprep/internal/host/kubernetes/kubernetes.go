// Package kubernetes finds what of Kubernetes runs on the host, and asks kube-proxy for its mode.
package kubernetes

import (
	"cmp"
	"context"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/host/process"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// Programs are those that make a node one in use.
var Programs = []string{"kubelet", kubeProxy, "k3s", "rke2", "kubelite", APIServer}

// The servers of the control plane. They keep running while kubelet is stopped.
const (
	APIServer = "kube-apiserver"
	Etcd      = "etcd"
)

// EtcdMembers returns the etcd processes if they are the cluster's. Other software, such as Patroni, has an etcd too.
func EtcdMembers(processes []node.Process, roles []node.Role, record node.Record) []node.Process {
	members := lists.Where(processes, func(p node.Process) bool { return p.Name == Etcd })
	admitted := slices.ContainsFunc(record.Owned, func(o node.Owned) bool { return slices.Contains(o.NeededBy, catalog.Etcd.Name) })
	// kubeadm and kubespray write these.
	if len(members) > 0 && (slices.Contains(roles, node.Etcd) || admitted || hostfs.Host.First("/etc/kubernetes/manifests/etcd.yaml", "/etc/etcd.env") != "") {
		return members
	}
	return nil
}

const (
	kubeProxy   = "kube-proxy"
	kubeletPort = 10250
	metricsPort = 10249
	// answerTimeout is for the usual address, and once more for all the others together. It allows for a busy
	// kube-proxy, and costs nothing where nobody listens.
	answerTimeout = 3 * time.Second
)

var usualMetrics = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), metricsPort)

// Observe describes Kubernetes from a list of processes, which may hold other programs too.
func Observe(processes []node.Process) node.Kubernetes {
	var k node.Kubernetes
	for _, p := range processes {
		if slices.Contains(Programs, p.Name) {
			k.Processes = append(k.Processes, p)
		}
	}
	if slices.ContainsFunc(k.Processes, func(p node.Process) bool { return p.Name != APIServer }) {
		if k.ProxyMode = askProxyMode(usualMetrics); k.ProxyMode == "" {
			k.ProxyMode = askProxyMode(movedMetrics(hostfs.Host, k.Processes)...)
		}
	}
	if !process.SurelyFree(kubeletPort) {
		k.KubeletPort = process.PortOwner(hostfs.Host, kubeletPort, k.Processes)
	}
	return k
}

// movedMetrics returns the other addresses that kube-proxy itself listens on, the likeliest first.
func movedMetrics(r hostfs.Root, processes []node.Process) []netip.AddrPort {
	// owned is false for the sockets of a program that has kube-proxy among many other servers.
	owned := map[string]bool{}
	for _, p := range processes {
		if p.Name == kubeProxy || catalog.EmbedsProxy(p.Name) {
			for inode := range process.Sockets(r, p.PID) {
				owned[inode] = p.Name == kubeProxy
			}
		}
	}
	if len(owned) == 0 {
		return nil
	}
	var addresses []netip.AddrPort
	for socket := range process.Listeners(r) {
		anyPort, ours := owned[socket.Inode]
		if address := reachable(socket.Address); ours && (anyPort || address.Port() == metricsPort) && address != usualMetrics {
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

// get returns the body of a successful answer.
func get(address netip.AddrPort, page string, deadline time.Time) string {
	if status, body := request(address, page, deadline); status == "200" {
		return body
	}
	return ""
}

// ProxyLags reports whether kube-proxy says that it has been unable to write a change for a minute or so.
func ProxyLags() bool {
	const healthPort = 10256
	status, _ := request(netip.AddrPortFrom(usualMetrics.Addr(), healthPort), "/livez", time.Now().Add(answerTimeout))
	return status == "503"
}

// request returns the status code and the body of an answer. It is written by hand because net/http brings TLS and HTTP/2
// with it, which would add megabytes to a program that is copied to every host, for one word from a local port.
func request(address netip.AddrPort, page string, deadline time.Time) (status, body string) {
	const answerLimit = 1 << 20
	network := "tcp6"
	if address.Addr().Is4() {
		network = "tcp4"
	}
	dialer := net.Dialer{Deadline: deadline}
	conn, err := dialer.DialTCP(context.Background(), network, netip.AddrPort{}, address)
	if err != nil {
		return "", ""
	}
	defer func() { _ = conn.Close() }()
	if conn.SetDeadline(deadline) != nil {
		return "", ""
	}
	if _, err := io.WriteString(conn, "GET "+page+" HTTP/1.0\r\nHost: "+address.String()+"\r\n\r\n"); err != nil {
		return "", ""
	}
	// What arrived before a reset or the deadline still counts.
	answer, _ := io.ReadAll(io.LimitReader(conn, answerLimit))
	head, body, _ := strings.Cut(string(answer), "\r\n\r\n")
	if fields := strings.Fields(head); len(fields) > 1 {
		return fields[1], strings.TrimSpace(body)
	}
	return "", ""
}
