package live

import (
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// inspection finds what a node can see without a packet and without its peers.
type inspection struct {
	*View
	causes []Cause
	marks  []Mark
}

// inspect keeps only the causes that both looks show, since a cluster changes all the time.
func inspect(first, last *View) ([]Cause, []Mark) {
	before, now := inspection{View: first}, inspection{View: last}
	for _, i := range []*inspection{&before, &now} {
		if i.IsNode() {
			i.components()
			i.forwarding()
			i.bridge()
			i.blocks()
			i.wiring()
			i.proxies()
			i.plugin()
			i.addresses()
			i.tables()
		}
	}
	return lists.Where(now.causes, func(c Cause) bool {
		return slices.ContainsFunc(before.causes, func(earlier Cause) bool {
			samePod := slices.ContainsFunc(c.Pods, func(p Pod) bool {
				return slices.ContainsFunc(earlier.Pods, func(q Pod) bool { return q.Link == p.Link })
			})
			return earlier.Code == c.Code && earlier.Key == c.Key && (c.Pods == nil || samePod)
		})
	}), now.marks
}

func (i *inspection) add(c Cause) {
	c.Host = i.Host
	i.causes = append(i.causes, c)
}

// covered marks a check as passed. A cause that names it fails it later.
func (i *inspection) covered(check string) {
	i.marks = append(i.marks, Mark{Check: check, Outcome: node.Passed})
}

func (v *View) runsProxy() bool {
	return v.Programs[catalog.KubeProxy] == Running || v.Agent.EmbedsProxy && v.Programs[v.Agent.Process] == Running && len(v.Proxies) > 0
}

func (i *inspection) components() {
	i.covered(componentsCheck)
	state := func(program string) string {
		return map[ProgramState]string{"": "does not run", Frozen: "is frozen, as after SIGSTOP,"}[i.Programs[program]]
	}
	if state := state(i.Agent.Process); state != "" {
		c := Cause{
			Code: finding.ComponentDown, Key: i.Agent.Process, Check: componentsCheck,
			Message:  fmt.Sprintf("%s %s on %s. Its pods go on for now, but they leave their Services when the node turns NotReady.", i.Agent.Process, state, i.Host),
			Advice:   "If it stops again, read " + words.Command("journalctl", "-u", i.Agent.Unit) + ".",
			Commands: []string{words.Command("systemctl", "restart", i.Agent.Unit)},
		}
		if i.Agent.EmbedsProxy {
			c.Key, c.Explains = catalog.KubeProxy, viaServices
		}
		i.add(c)
	}
	if i.LacksAPIServer {
		// Other API servers may carry on.
		i.add(Cause{
			Code: finding.APIUnreachable, Key: stoppedServer, Severity: node.Warning, Doubtful: true, Check: componentsCheck,
			Message: "The API server does not run on " + i.Host + ".", Advice: startServer,
		})
	}
	if state := state(catalog.KubeProxy); state != "" && !i.Agent.EmbedsProxy && len(i.Proxies) > 0 {
		i.add(proxyDown(i.Host, i.NodeName, state))
	}
}

const (
	lagging       = "lagging"
	stoppedServer = "stopped"
	startServer   = "Start it. Its manifest is in /etc/kubernetes/manifests and its log under /var/log/pods, or both are with k3s or RKE2."
)

// proxyDown is doubtful, since a plugin may have taken kube-proxy's place. Diagnose knows whether it has.
func proxyDown(host, nodeName, state string) Cause {
	return Cause{
		Code: finding.ComponentDown, Host: host, Key: catalog.KubeProxy, Check: componentsCheck, Explains: viaServices, Doubtful: true,
		Message: fmt.Sprintf("kube-proxy %s on %s, so the node's rules no longer follow the Services.", state, host),
		Advice: "Start it again. If the node has no such pod, see whether its labels and taints fit the DaemonSet. Its state is shown by " +
			words.Command("kubectl", "-n", "kube-system", "get", "pods", "-o", "wide", "--field-selector", "spec.nodeName="+nodeName),
	}
}

func setSysctls(names []string, value string) []string {
	return []string{words.Command(append([]string{"sysctl", "-w"}, lists.Map(names, func(name string) string { return name + "=" + value })...)...)}
}

const keepSysctl = "If it comes back, look for the file in /etc/sysctl.d or the program that sets it."

func (i *inspection) forwarding() {
	i.covered(forwardingCheck)
	if len(i.NotForwarding) > 0 {
		i.add(Cause{
			Code: finding.LinkNotForwarding, Key: i.NotForwarding[0], Check: forwardingCheck, Explains: fromPods, Doubtful: i.Plugin.Switched,
			Message: fmt.Sprintf("Forwarding is off on %s: %s is 0.", i.Host, aFew(i.NotForwarding)),
			Advice:  keepSysctl, Commands: setSysctls(i.NotForwarding, "1"),
		})
	}
}

func (i *inspection) bridge() {
	if i.Bridge.Name == "" || len(i.Pods) == 0 {
		return
	}
	var commands []string
	state := "has lost the pods' gateway address"
	if !i.Bridge.Up {
		state, commands = "is down", []string{words.Command("ip", "link", "set", i.Bridge.Name, "up")}
	}
	for _, subnet := range i.Subnets {
		hasPods := slices.ContainsFunc(i.Pods, func(p Pod) bool { return subnet.Contains(p.Address(subnet.Addr().Is6())) })
		gateway := netip.PrefixFrom(subnet.Addr().Next(), subnet.Bits())
		other, hasOther := lists.Find(i.Bridge.Addresses, func(a netip.Prefix) bool { return a.Addr().Is6() == subnet.Addr().Is6() })
		switch {
		case slices.Contains(i.Bridge.Addresses, gateway):
		case hasPods:
			commands = append(commands, words.Command("ip", "address", "add", gateway.String(), "dev", i.Bridge.Name))
		case hasOther:
			i.add(Cause{
				Code: finding.PluginUnusable, Key: "old subnet", Check: pluginCheck, Explains: kinds,
				Message: fmt.Sprintf("The bridge %s on %s still has %s, but the node's pod subnet is now %s.", i.Bridge.Name, i.Host, other, subnet),
				Advice:  "Drain the node, delete the bridge with " + words.Command("ip", "link", "delete", i.Bridge.Name) + ", and let its pods start again.",
			})
		}
	}
	if commands != nil {
		i.add(Cause{
			Code: finding.PodUnreachable, Key: "bridge", Check: string(OwnPod), Explains: kinds, Commands: commands,
			Message: fmt.Sprintf("The bridge %s on %s %s, so all its pods are cut off.", i.Bridge.Name, i.Host, state),
		})
	}
	if len(i.Bridge.Unfiltered) > 0 && len(i.Proxies) > 0 {
		// With masqueradeAll, every answer goes through the node anyway.
		i.add(Cause{
			Code: finding.SysctlConflict, Key: "bridge", Severity: node.Warning, Doubtful: true, Check: forwardingCheck, Explains: viaServices,
			Message: fmt.Sprintf("%s is not 1 on %s, so a pod gets no answer from a Service whose endpoint is on the same node.", words.And(i.Bridge.Unfiltered), i.Host),
			Advice:  keepSysctl, Commands: append([]string{"{ test -d /proc/sys/net/bridge || modprobe br_netfilter; }"}, setSysctls(i.Bridge.Unfiltered, "1")...),
		})
	}
}

// blocks finds an agent that has done nothing for the pods which its CNI program has attached.
func (i *inspection) blocks() {
	if len(i.Pods) > 0 && len(i.Subnets) == 0 && slices.Contains(i.CNI.Programs, i.Plugin.BlockProgram) {
		i.add(Cause{
			Code: finding.PluginUnusable, Host: i.Host, Key: "blocks", Check: routesCheck, Explains: fromPods, Doubtful: true,
			Message: fmt.Sprintf("%s has attached pods on %s, but its agent has not set up the node: the route for the pods' block of addresses is missing.", i.Plugin.Name, i.Host),
		}.restartPlugin(i.Plugin, i.Agent, i.NodeName))
	}
}

// wiring finds the pods whose interfaces or routes are wrong.
func (i *inspection) wiring() {
	const unroutable PodFlaw = "the node has no route to it"
	flawed := lists.Map(i.Pods, func(pod Pod) Pod {
		if pod.Flaw == "" && len(i.unrouted(pod)) > 0 {
			pod.Flaw = unroutable
		}
		return pod
	})
	for _, pods := range lists.GroupBy(lists.Where(flawed, func(p Pod) bool { return p.Flaw != "" }), func(p Pod) PodFlaw { return p.Flaw }) {
		c := Cause{Code: finding.PodUnreachable, Key: string(pods[0].Flaw), Check: string(OwnPod), Explains: kinds, Pods: pods}
		c.Message = fmt.Sprintf("On %s, %s is cut off: %s.", i.Host, pods[0], pods[0].Flaw)
		if len(pods) > 1 {
			c.Message += " The same holds for " + words.AFew(pods[1:]) + "."
		}
		for _, pod := range pods {
			switch pod.Flaw {
			case LinkDown:
				c.Commands = append(c.Commands, words.Command("ip", "link", "set", pod.Link, "up"))
			case OffBridge:
				c.Commands = append(c.Commands, words.Command("ip", "link", "set", pod.Link, "master", i.Bridge.Name))
			case DownIn, NoWayOut:
				continue
			}
			for _, address := range i.unrouted(pod) {
				c.Commands = append(c.Commands, words.Command("ip", "route", "replace", address.String(), "dev", pod.Link))
			}
		}
		if len(c.Commands) == 0 || len(c.Commands) > mostCommands {
			c = c.replacePods(pods)
		}
		i.add(c)
	}
}

// unrouted are the addresses of a pod that need a route of their own on the node, and lack it.
func (v *View) unrouted(pod Pod) []netip.Addr {
	routed := v.Plugin.Row().Pods.SingleAddress && !v.Plugin.Switched
	return lists.Where(pod.Addresses, func(address netip.Addr) bool {
		route, _ := v.routeTo(address)
		return routed && route.Link != pod.Link
	})
}

func (c Cause) replacePods(pods []Pod) Cause {
	c.Advice, c.Commands, c.Kubectl = "Delete each such pod, so that its controller starts one with a new interface.", nil, true
	for _, pod := range pods[:min(len(pods), mostCommands)] {
		if namespace, name, named := strings.Cut(pod.Name, "/"); named {
			c.Commands = append(c.Commands, words.Command("kubectl", "delete", "pod", "--namespace="+namespace, "--", name))
		}
	}
	return c
}

func (i *inspection) proxies() {
	switch {
	case i.ProxyUnread != "":
		i.marks = append(i.marks, Untested(rulesCheck, "the Services' rules", i.ProxyUnread))
		return
	case i.ProxyLags && len(i.FatalSets) > 0:
		set := i.FatalSets[0]
		i.add(Cause{
			Code: finding.NFTIncompatible, Check: rulesCheck, Explains: viaServices,
			Message: fmt.Sprintf("kube-proxy on %s reports that it cannot write its rules. The table %s %s has a set from a newer nft, which crashes the nft in kube-proxy's image.", i.Host, set.Family, set.Table),
			Advice:  "Upgrade kube-proxy to its newest patch release, or use iptables mode. Its log confirms this with a segmentation fault of nft.",
		})
		return
	case i.ProxyLags:
		i.add(Cause{
			Code: finding.ServiceRulesStale, Host: i.Host, Key: lagging, Check: rulesCheck, Explains: viaServices,
			Message: fmt.Sprintf("kube-proxy on %s reports that it cannot write its rules, so they no longer follow the Services.", i.Host),
			Advice:  "Read its log: it says why.",
		})
		return
	case i.runsProxy() && len(i.Services()) == 0:
		i.add(Cause{
			Code: finding.ServiceRulesStale, Host: i.Host, Key: "none", Check: rulesCheck, Explains: viaServices,
			Message: fmt.Sprintf("kube-proxy runs on %s, but the node has no rule for any Service. Either it cannot write them, or something flushed them.", i.Host),
		}.restartProxy(i.Agent, i.NodeName))
		return
	case len(i.Proxies) == 0:
		i.marks = append(i.marks, Untested(rulesCheck, "the Services' rules", "kube-proxy has no rules there, and those of a plugin that replaces it cannot be read"))
		return
	}
	i.covered(rulesCheck)
	if unknown, found := lists.Find(i.Services(), func(s Service) bool { return s.Unknown }); found {
		i.marks = append(i.marks, Untested(rulesCheck, "the endpoints of some Services", "the rules of "+unknown.String()+" have a shape that is not known"))
	}
	for _, old := range i.Proxies[1:] {
		i.add(Cause{
			Code: finding.StaleProxyState, Key: string(old.Mode), Severity: node.Warning, Doubtful: true, Check: rulesCheck, Explains: viaServices,
			Message: fmt.Sprintf("kube-proxy runs in %s mode on %s, but %s mode has left its rules for %s. They may send traffic to old endpoints.",
				i.Proxies[0].Mode, i.Host, old.Mode, count(len(old.Services), "Service port")),
			Advice: "Run the playbook kube_netprep.node.prepare with -e kube_netprep_remove_stale=true, or drain and reboot the node.",
		})
	}
}

func (i *inspection) plugin() {
	cni := i.CNI
	if cni.Unread != "" {
		i.marks = append(i.marks, Untested(pluginCheck, "the CNI configuration", cni.Unread))
		return
	}
	i.covered(pluginCheck)
	c := Cause{Code: finding.PluginUnusable, Host: i.Host, Check: pluginCheck}
	cannot := "No new pod can start on " + i.Host + ": "
	switch {
	case cni.Config == "":
		c.Key, c.Message = "no configuration", cannot+"the runtime finds no CNI configuration in "+cni.ConfigDirectory+"."
		if c = c.restartPlugin(i.Plugin, i.Agent, i.NodeName); i.Plugin.Name == "" {
			c.Advice = "Install a network plugin. If the cluster has one, restart it on " + i.Host + " and read its log."
		}
		if len(i.Pods) == 0 {
			// Where every node is like this one, no DNS server can have started.
			c.Explains = []Kind{DNSService}
		}
	case cni.Invalid != "":
		c.Key, c.Message = "invalid", fmt.Sprintf("%sthe runtime takes the CNI configuration %s, which is not valid: %s.", cannot, cni.Config, cni.Invalid)
		c.Advice = "Mend that file, or move it out of the directory if it is not the plugin's."
	case len(cni.Missing) > 0 && len(cni.Elsewhere) == len(cni.Missing):
		c.Key, c.Message = "elsewhere", fmt.Sprintf("%sthe runtime looks for CNI programs in %s, but finds no %s there. It would in %s.",
			cannot, words.And(cni.Directories), words.Or(cni.Missing), path.Dir(cni.Elsewhere[0]))
		c.Commands = []string{words.Command("mkdir", "-p", cni.Directories[0]), words.Command(slices.Concat([]string{"ln", "-sf"}, cni.Elsewhere, []string{cni.Directories[0] + "/"})...)}
	case len(cni.Missing) > 0:
		c.Key, c.Message = "missing", fmt.Sprintf("%s%s needs the CNI program %s, which is not in %s.", cannot, cni.Config, words.And(cni.Missing), words.And(cni.Directories))
		c.Advice = "Install it there. If the file is left from another plugin, remove it: the runtime takes the first by name."
	case cni.MissingFile != "":
		c.Key, c.Message = "file", cannot+"the plugin's agent has not written "+cni.MissingFile+"."
		c = c.restartPlugin(i.Plugin, i.Agent, i.NodeName)
	default:
		return
	}
	i.add(c)
}

// fullness is the severity for a table, or empty. The kernel evicts entries as it goes, so a full table is seldom seen at its very limit.
func fullness(used, limit int) node.Severity {
	switch {
	case used >= limit-limit/100:
		return node.Error
	case used*10 >= limit*9:
		return node.Warning
	}
	return ""
}

func (i *inspection) addresses() {
	if i.CNI.LeaseDirectory == "" || len(i.Subnets) == 0 {
		i.marks = append(i.marks, Untested(addressesCheck, "the free pod addresses", "the plugin does not keep them in files on the node"))
		return
	}
	i.covered(addressesCheck)
	inUse := setOf(i.podAddresses())
	for _, subnet := range i.Subnets {
		// The network's own address, the gateway and the last address are not handed out.
		limit := 1<<min(subnet.Addr().BitLen()-subnet.Bits(), 30) - 3
		if ranged := i.CNI.Ranges[subnet.Addr().BitLen()]; ranged > 0 {
			limit = ranged
		}
		leases := lists.Where(i.CNI.Leases, subnet.Contains)
		severity := fullness(len(leases), limit)
		if severity == "" {
			continue
		}
		if len(leases) < limit {
			severity = node.Warning
		}
		leaked := lists.Where(leases, func(a netip.Addr) bool { return !inUse[a] })
		c := Cause{Code: finding.TableFull, Severity: severity, Key: addressesCheck, Check: addressesCheck, Advice: "Move pods to other nodes, or give the nodes larger pod subnets."}
		c.Message = fmt.Sprintf("%s has handed out %d of its %d pod addresses in %s. No new pod can start once they are used up.", i.Host, len(leases), limit, subnet)
		if len(leaked) > 0 && i.Strays == 0 {
			c.Message += fmt.Sprintf(" No pod has %d of them.", len(leaked))
			c.Advice, c.Commands = "", []string{i.release(subnet, leaked, lists.Where(leases, func(a netip.Addr) bool { return inUse[a] }))}
		}
		i.add(c)
	}
}

// release deletes leases by the shorter of the two lists. It spares each that was written after the look.
func (i *inspection) release(subnet netip.Prefix, leaked, kept []netip.Addr) string {
	argv := []string{"find", i.CNI.LeaseDirectory, "!", "-newermt", "@" + strconv.FormatInt(i.CNI.LookedAt, 10), "-regextype", "posix-extended"}
	anyOf := func(addresses []netip.Addr) string {
		return ".*/(" + strings.ReplaceAll(strings.Join(lists.Map(addresses, netip.Addr.String), "|"), ".", "[.]") + ")"
	}
	if len(leaked) <= len(kept) {
		return words.Command(append(argv, "-regex", anyOf(leaked), "-delete")...)
	}
	everyLease := map[bool]string{true: ".*/[0-9]+([.][0-9]+){3}", false: ".*/[0-9a-f]*:[0-9a-f:]*"}[subnet.Addr().Is4()]
	return words.Command(append(argv, "-regex", everyLease, "!", "-regex", anyOf(kept), "-delete")...)
}

func (i *inspection) tables() {
	for _, table := range i.Tables {
		if table.Limit == 0 {
			i.marks = append(i.marks, Untested(table.Check, table.Name, "its size cannot be read"))
			continue
		}
		i.covered(table.Check)
		c := Cause{Code: finding.TableFull, Severity: fullness(table.Used, table.Limit), Key: table.Sysctl, Check: table.Check}
		if c.Severity == node.Error {
			c.Explains = kinds
		}
		c.Message = fmt.Sprintf("On %s, %s holds %d of %d entries. The kernel drops packets that need a new one when it is full.", i.Host, table.Name, table.Used, table.Limit)
		c.Advice, c.Commands = "Make the new limit last with additional_sysctl, or in kube-proxy's settings for conntrack.", setSysctls([]string{table.Sysctl}, strconv.Itoa(4*max(table.Limit, table.Used)))
		if c.Severity != "" {
			i.add(c)
		}
	}
}
