package cluster

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

//go:embed overlay.sh
var overlayScript string

// What an Overlay uses, for the module's options.
const (
	PodSubnet     = "10.244.0.0/16"
	ServiceSubnet = "10.96.0.0/16"
	VXLANPort     = 8472
)

// The limits of a call. One that must succeed gets ample time, and one that must fail is not waited for so long.
const (
	Patiently = time.Minute
	Briefly   = 3 * time.Second
)

// WithCNI gives a node the layers that an Overlay needs.
var WithCNI = lab.With("containernetworking-plugins", "tools")

// Overlay is an IPv4 cluster of namespace nodes on one switch. Each node has one pod from the real bridge and
// host-local plugins, a VXLAN interface set up as flannel does, and a NodePort Service that only its pod serves.
type Overlay struct {
	*Cluster
	hosts []*lab.Host
}

// StartOverlay starts the control plane, the pods and the tunnels. It adds no firewall rule and sets no sysctl,
// but for the forwarding that the bridge plugin turns on. Services work after StartProxy.
func StartOverlay(t testing.TB, hosts ...*lab.Host) *Overlay {
	t.Helper()
	o := &Overlay{Cluster: Start(t, IPv4), hosts: hosts}
	var addresses []string
	for _, h := range hosts {
		addresses = append(addresses, h.IPv4())
	}
	for _, h := range hosts {
		o.register(h)
		o.connect(h)
		h.Sh(fmt.Sprintf("bash -c %s overlay %d %d %s", lab.Quote(overlayScript), o.number(h), VXLANPort, lab.Quote(addresses...)))
	}
	return o
}

func (o *Overlay) number(h *lab.Host) int {
	return 1 + slices.IndexFunc(o.hosts, func(member *lab.Host) bool { return member.Machine == h.Machine })
}

func (o *Overlay) serviceOf(h *lab.Host) service { return service{"on-" + h.Name, 100 + o.number(h)} }

// PodIP is the address of the node's pod.
func (o *Overlay) PodIP(h *lab.Host) string { return fmt.Sprintf("10.244.%d.2", o.number(h)) }

// Pod is the address and port of the server in the node's pod.
func (o *Overlay) Pod(h *lab.Host) string { return o.PodIP(h) + ":8080" }

// Service is the cluster address and port of the Service that the node's pod serves.
func (o *Overlay) Service(h *lab.Host) string {
	return net.JoinHostPort(o.serviceOf(h).clusterIP(IPv4), strconv.Itoa(servicePort))
}

// NodePort is where one node offers the Service of another's pod, or of its own.
func (o *Overlay) NodePort(via, servedBy *lab.Host) string {
	return net.JoinHostPort(via.IPv4(), strconv.Itoa(o.serviceOf(servedBy).nodePort()))
}

func (o *Overlay) register(h *lab.Host) {
	s := o.serviceOf(h)
	o.create("/api/v1/nodes", object{
		"metadata": object{"name": h.Name},
		"spec":     object{"podCIDR": fmt.Sprintf("10.244.%d.0/24", o.number(h))},
		"status":   object{"addresses": []object{{"type": "InternalIP", "address": h.IPv4()}}},
	})
	o.create("/api/v1/namespaces/default/services", object{
		"metadata": object{"name": s.name},
		"spec":     object{"type": "NodePort", "clusterIP": s.clusterIP(IPv4), "ports": []object{{"port": servicePort, "nodePort": s.nodePort()}}},
	})
	o.create("/apis/discovery.k8s.io/v1/namespaces/default/endpointslices", object{
		"metadata":    object{"name": s.name, "labels": object{"kubernetes.io/service-name": s.name}},
		"addressType": IPv4.name,
		"ports":       []object{{"name": "", "port": 8080}},
		"endpoints":   []object{{"addresses": []string{o.PodIP(h)}, "nodeName": h.Name}},
	})
}

// connect offers the API server on the node's loopback, so that no fault of the switch comes between them.
func (o *Overlay) connect(h *lab.Host) {
	forward := h.SSH("-N", "-R", "127.0.0.1:16443:"+o.address)
	forward.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(o.t, forward.Start())
	o.t.Cleanup(func() {
		_ = forward.Process.Kill()
		_ = forward.Wait()
	})
	h.WriteFile("/run/secrets/kubernetes.io/serviceaccount/token", o.token)
	h.WriteFile("/run/secrets/kubernetes.io/serviceaccount/ca.crt", o.certificate())
	h.Sh(`timeout 60 sh -c 'until grep -q ":403B " /proc/net/tcp; do sleep 0.05; done'`)
}

// StartProxy starts kube-proxy 1.34 on a node from the module's kube_proxy_config, and waits until it has written its
// rules. Only the conntrack settings are replaced, since the table's size belongs to the machine and not to a node.
func (o *Overlay) StartProxy(h *lab.Host, config map[string]any) {
	o.t.Helper()
	config = maps.Clone(config)
	config["conntrack"] = object{"maxPerCore": 0}
	text, err := json.Marshal(config)
	require.NoError(o.t, err)
	h.WriteFile("/run/kube-proxy.json", string(text))
	daemon{h, "kube-proxy"}.start(o.t,
		"KUBERNETES_SERVICE_HOST=127.0.0.1 KUBERNETES_SERVICE_PORT=16443 "+install(o.t, h, "kube-proxy", "1.34")+
			" --config=/run/kube-proxy.json --hostname-override="+h.Name,
		get("metrics")+` | grep -q '^kubeproxy_sync_proxy_rules_last_timestamp_seconds{ip_family="IPv4"} [1-9]'`)
}

// Call sends bytes from a host, which may be an outsider, to a Pod, a Service or a NodePort. It fails unless all arrive.
func Call(from *lab.Host, target string, bytes int, limit time.Duration) error {
	return call(from, fromHost, target, bytes, limit)
}

// CallFromPod is Call from the node's pod.
func CallFromPod(from *lab.Host, target string, bytes int, limit time.Duration) error {
	return call(from, "/run/netns/pod", target, bytes, limit)
}

func call(from *lab.Host, namespace, target string, bytes int, limit time.Duration) error {
	answer, err := from.Try(fmt.Sprintf("head -c %d /dev/zero | nsenter --net=%s timeout %g socat -t 60 - TCP:%s", bytes, namespace, limit.Seconds(), target))
	if err == nil && answer != strconv.Itoa(bytes) {
		err = fmt.Errorf("%s was sent %d bytes, and answered %q", target, bytes, answer)
	}
	return err
}

// AssertServesDuring has each node's pod call the next node's Service in turn, from before do until after it.
// Not one call may fail or lose its first packet.
func (o *Overlay) AssertServesDuring(do func()) {
	o.t.Helper()
	resent := func() (counts []string) {
		for _, h := range o.hosts {
			counts = append(counts, h.Sh("nsenter --net=/run/netns/pod nstat -asz TcpExtTCPSynRetrans | tail -n 1"))
		}
		return counts
	}
	round := func() {
		for i, h := range o.hosts {
			assert.NoError(o.t, CallFromPod(h, o.Service(o.hosts[(i+1)%len(o.hosts)]), 5000, Patiently))
		}
	}
	round()
	before := resent()
	var ended atomic.Bool
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for !ended.Load() {
			round()
			time.Sleep(50 * time.Millisecond)
		}
		round()
	}()
	defer func() {
		ended.Store(true)
		<-stopped
		assert.Equal(o.t, before, resent(), "a call lost its first packet")
	}()
	do()
}
