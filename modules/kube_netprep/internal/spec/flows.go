package spec

import (
	"fmt"
	"strconv"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// flowFormat is that of the items of additional_flows.
const flowFormat = "flow"

// flowsOf gives the fields of one flow the types of their schema. Ports may be a number or a list.
func flowsOf(mapping map[string]any) []any {
	flow := map[string]any{}
	for key, value := range mapping {
		switch ports, err := toList(value, nil); {
		case IsUnset(value):
		case key == "ports" && err == nil:
			texts := make([]string, len(ports))
			for i, port := range ports {
				texts[i] = toSysctlValue(port)
			}
			flow[key] = strings.Join(texts, ",")
		case isContainer(value):
			flow[key] = value
		default:
			flow[key] = strings.ToLower(toText(value))
		}
	}
	return []any{flow}
}

func parseFlow(fields map[string]any) (node.GivenFlow, error) {
	protocol := toText(fields["protocol"])
	text, _ := fields["ports"].(string)
	flow := node.GivenFlow{Protocol: node.Protocol(protocol), From: node.Source(toText(fields["from"]))}
	if number, err := strconv.ParseUint(protocol, 10, 8); err == nil && number > 0 {
		flow.Protocol = node.ProtocolNumbered(strconv.Itoa(int(number)))
	} else if flow.Protocol != node.TCP && flow.Protocol != node.UDP {
		return flow, fmt.Errorf("has the protocol %s, which is not tcp, udp or the number of an IP protocol such as 112", show(protocol))
	}
	// iptables and ufw write a range with a colon.
	ports, err := node.ParsePorts(strings.ReplaceAll(text, ":", "-"))
	switch hasPorts := flow.Protocol == node.TCP || flow.Protocol == node.UDP; {
	case !hasPorts && text != "":
		return flow, fmt.Errorf("gives the ports %s to IP protocol %s, and only tcp and udp can have ports", show(text), flow.Protocol)
	case hasPorts && text == "":
		return flow, fmt.Errorf("has a %s flow without ports", flow.Protocol)
	case err != nil || ports.Has(0):
		return flow, fmt.Errorf("has the ports %s; give a port from 1 to 65535, or a range such as 9100-9110", show(text))
	}
	flow.Ports = ports.String()
	return flow, nil
}
