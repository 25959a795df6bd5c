package live

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/verdict"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// mostCommands keeps a fix short enough to read.
const mostCommands = 8

// Cause is a finding about one host, before those that are alike on several hosts become one.
type Cause struct {
	Code node.Code `json:"code"`
	// Severity is that of an error where it is left empty.
	Severity node.Severity `json:"severity,omitempty"`
	Host     string        `json:"host"`
	// Key is the same for the causes of one code that are to be told as one.
	Key     string `json:"key,omitempty"`
	Message string `json:"message"`
	// Advice comes before the Commands, which are for Host. Those of Kubectl are for wherever that works.
	Advice   string   `json:"advice,omitempty"`
	Commands []string `json:"commands,omitempty"`
	Kubectl  bool     `json:"kubectl,omitempty"`
	// Check fails by it.
	Check string `json:"check,omitempty"`
	// Explains are the kinds of trial that it makes fail, when they begin or end on Host.
	Explains []Kind `json:"explains,omitempty"`
	// Pods limits that to the attempts from or to these pods.
	Pods []Pod `json:"pods,omitempty"`
	// Doubtful says that it is a fault only when it explains a failure. Otherwise it has its Severity, or is left out.
	Doubtful bool `json:"doubtful,omitempty"`

	// others are further hosts that it is about, and breaks the kinds of trial that it has explained.
	others []string
	breaks []Kind
	// pairs are the hosts between which it loses packets.
	pairs []pair
	// covers replaces Explains for a cause that only Diagnose can see.
	covers func(failure) bool
}

// viaServices are the trials that kube-proxy's rules carry, and fromPods all that leave a pod.
var (
	viaServices = []Kind{APIService, DNSService, DNSCache, Requested}
	fromPods    = kinds[1:]
)

// restart is the fix that deletes the pod of a DaemonSet on one node, wherever its namespace is.
func (c Cause) restart(selector, nodeName string) Cause {
	c.Commands, c.Kubectl = []string{words.Command("kubectl", "delete", "pod", "-A", "-l", selector, "--field-selector", "spec.nodeName="+nodeName)}, true
	return c
}

// restartPlugin is the fix for what the plugin sets up when it starts.
func (c Cause) restartPlugin(plugin catalog.Running, agent catalog.Agent, nodeName string) Cause {
	c.Advice = "Restart the network plugin on " + c.Host + ", and read its log if that does not help."
	switch {
	case agent.EmbedsProxy && catalog.InstallerNamed(agent.Installer).Plugin == plugin.Name:
		c.Commands = []string{words.Command("systemctl", "restart", agent.Unit)}
	case plugin.Agent != "":
		return c.restart(plugin.Agent, nodeName)
	}
	return c
}

func (c Cause) restartProxy(agent catalog.Agent, nodeName string) Cause {
	c.Advice = "Restart kube-proxy, and read its log if that does not help."
	if agent.EmbedsProxy {
		c.Commands = []string{words.Command("systemctl", "restart", agent.Unit)}
		return c
	}
	// RKE2 runs it as a static pod, which no kubectl command restarts.
	if !catalog.InstallerNamed(agent.Installer).IsKubeadm() {
		return c
	}
	return c.restart("k8s-app=kube-proxy", nodeName)
}

var symptoms = map[Kind]string{
	OwnPod: "the node's connections to its pods", PodsTCP: "TCP between pods", PodsUDP: "UDP between pods", PodsLarge: "large transfers between pods",
	APIServer: "connections to the API server", APIService: "connections to the API server",
	DNSServer: "DNS", DNSService: "DNS", DNSCache: "DNS", DNSOutside: "lookups of outside names", DNSUpstream: "lookups of outside names",
	Requested: "the connection that you asked about",
}

// merge tells causes that are alike as one finding, in the words of the first.
func merge(alike []*Cause) verdict.Finding {
	first := alike[0]
	f := verdict.Finding{Code: first.Code, Severity: cmp.Or(first.Severity, node.Error), Message: first.Message}
	var broken, others []string
	var hosts []string
	sameCommands := true
	for _, c := range alike {
		hosts, others = append(hosts, c.Host), append(others, c.others...)
		sameCommands = sameCommands && slices.Equal(c.Commands, first.Commands)
		if c.Severity == "" || c.Severity == node.Error {
			f.Severity = node.Error
		}
		for _, kind := range c.breaks {
			broken = lists.Union(broken, symptoms[kind])
		}
	}
	hosts = slices.Compact(slices.Sorted(slices.Values(hosts)))
	f.Hosts = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(append(others, hosts...)))), func(host string) bool { return host == "" })
	if len(hosts) > 1 {
		f.Message += fmt.Sprintf(" It is the same on %s.", count(len(hosts)-1, "more node"))
	}
	if at := slices.Index(broken, symptoms[PodsTCP]); at >= 0 && slices.Contains(broken, symptoms[PodsUDP]) {
		broken[at] = "traffic between pods"
		broken = slices.DeleteFunc(broken, func(symptom string) bool { return symptom == symptoms[PodsUDP] })
	}
	if len(broken) > 0 && f.Severity == node.Error {
		f.Message += " This breaks " + words.And(broken) + "."
	}

	where := "On " + first.Host + ", run: "
	switch {
	case len(first.Commands) == 0:
		where = ""
	case len(hosts) > 1 && !sameCommands:
		where = "Mend each node alike. For " + first.Host + ", run: "
	case first.Kubectl:
		where = "Run: "
	case len(hosts) > 1:
		where = "On each of these nodes, run: "
	}
	f.Fix = strings.TrimSpace(first.Advice + " " + where + words.Script(first.Commands...))
	return f
}

func count(number int, thing string) string {
	if number == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", number, thing)
}

type text string

func (t text) String() string { return string(t) }

// aFew names the first of some hosts.
func aFew(hosts []string) string {
	return words.AFew(lists.Map(hosts, func(host string) text { return text(host) }))
}
