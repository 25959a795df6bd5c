package cluster

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"
)

// Family is an IP family and its networks. A prefix becomes an address when a number is added.
type Family struct {
	name                           string
	serviceRange                   string
	services, pods, lan, published string
	bits                           string
}

// The families that a cluster can have.
var (
	IPv4 = Family{"IPv4", "10.96.0.0/16", "10.96.0.", "10.244.0.", "192.168.50.", "192.168.60.", "/24"}
	IPv6 = Family{"IPv6", "fd00:96::/112", "fd00:96::", "fd00:244::", "fd00:50::", "fd00:60::", "/64"}
)

const (
	nodeName    = "node"
	servicePort = 80
	// The numbers of the addresses in the published network.
	externalIP, balancerIP = "1", "2"
)

// service is served by the pods a and b, unless it is the empty one.
type service struct {
	name string
	// number makes its cluster addresses and its NodePort.
	number int
}

var (
	sticky = service{"sticky", 10}
	spread = service{"spread", 11}
	empty  = service{"empty", 12}
	// exposed has kube-proxy write the rules that only external addresses need.
	exposed = service{"exposed", 13}
)

func (s service) clusterIP(f Family) string { return f.services + strconv.Itoa(s.number) }
func (s service) nodePort() int             { return 30000 + s.number }

type object = map[string]any

func each[T any](families []Family, value func(Family) T) []T {
	values := make([]T, len(families))
	for i, family := range families {
		values[i] = value(family)
	}
	return values
}

func (c *Cluster) createObjects() {
	c.create("/api/v1/nodes", object{
		"metadata": object{"name": nodeName},
		"status": object{"addresses": each(c.families, func(f Family) object {
			return object{"type": "InternalIP", "address": f.lan + "1"}
		})},
	})
	c.createService(sticky, object{"type": "NodePort", "sessionAffinity": "ClientIP"})
	c.createService(spread, object{"type": "NodePort"})
	c.createService(empty, object{"type": "NodePort"})
	c.createService(exposed, object{
		"type":                     "LoadBalancer",
		"externalTrafficPolicy":    "Local",
		"externalIPs":              each(c.families, func(f Family) string { return f.published + externalIP }),
		"loadBalancerSourceRanges": each(c.families, func(f Family) string { return f.lan + "0" + f.bits }),
	})
	ingress := each(c.families, func(f Family) object { return object{"ip": f.published + balancerIP} })
	require.NoError(c.t, c.request(http.MethodPatch, "/api/v1/namespaces/default/services/"+exposed.name+"/status",
		object{"status": object{"loadBalancer": object{"ingress": ingress}}}))
}

func (c *Cluster) createService(s service, spec object) {
	spec["ipFamilyPolicy"] = map[int]string{1: "SingleStack", 2: "RequireDualStack"}[len(c.families)]
	spec["ipFamilies"] = each(c.families, func(f Family) string { return f.name })
	spec["clusterIP"] = s.clusterIP(c.families[0])
	spec["clusterIPs"] = each(c.families, s.clusterIP)
	spec["ports"] = []object{{"port": servicePort, "nodePort": s.nodePort()}}
	c.create("/api/v1/namespaces/default/services", object{"metadata": object{"name": s.name}, "spec": spec})
	if s == empty {
		return
	}
	for _, f := range c.families {
		c.create("/apis/discovery.k8s.io/v1/namespaces/default/endpointslices", object{
			"metadata":    object{"name": s.name + "-" + strings.ToLower(f.name), "labels": object{"kubernetes.io/service-name": s.name}},
			"addressType": f.name,
			"ports":       []object{{"name": "", "port": 8080}},
			"endpoints": []object{
				{"addresses": []string{f.pods + "2"}, "nodeName": nodeName},
				{"addresses": []string{f.pods + "3"}, "nodeName": nodeName},
			},
		})
	}
}

func (c *Cluster) create(path string, body object) {
	require.NoError(c.t, c.request(http.MethodPost, path, body))
}
