"""The warnings that only the role can give, because they are about the inventory and not about the host."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .. import findings
from ..findings import Finding
from ..inventory import inventory, kubespray
from ..inventory.layout import CLUSTER
from ..values import Options, Result, word
from .action import RoleAction
from .cluster import MODES

_RESERVED_PORTS = "net.ipv4.ip_local_reserved_ports"
_NODE_PORTS = "30000-32767"


def about(action: RoleAction, options: Options, result: Result) -> Iterator[Finding]:
    """Yield the warnings for a host on which the module ran with these options."""
    variables = action.rendered
    if action.layout.lacks_cluster_group(action.host):
        yield findings.new(
            "cluster_group_missing",
            "warning",
            CLUSTER,
            "The inventory has kubespray's groups, but this host is not in k8s_cluster. "
            "Variables in group_vars/k8s_cluster were not read.",
            "import the playbook kube_netprep.node.groups before this play, or list the groups under "
            "[k8s_cluster:children].",
        )

    mode, variable = result["proxy_mode"], word(variables.get("kube_proxy_mode"))
    if mode in MODES and variable in MODES and variable != mode and word(options.get("kube_proxy_mode")) == mode:
        yield findings.new(
            "mode_disagreement",
            "warning",
            "kube_proxy_mode",
            f"kube_netprep_options asks for {mode} mode, but the variable kube_proxy_mode is {variable}. "
            f"An installer that reads the variable starts kube-proxy in {variable} mode.",
            f"set the variable kube_proxy_mode to {mode}, and remove the mode from kube_netprep_options.",
        )

    installer = inventory.installer_options(action.host, variables, action.layout, action.rendered_of)
    if mode in MODES and (argument := word(installer.get("kube_proxy_mode"))) in MODES and argument != mode:
        yield findings.new(
            "mode_disagreement",
            "warning",
            "kube-proxy-arg",
            f"The host is prepared for {mode} mode, but kube-proxy-arg in the inventory has proxy-mode={argument}.",
            "set the mode in kube-proxy-arg alone.",
        )

    if kubespray.installs(variables) and (ports := _reserved_beside_node_ports(options, result)):
        yield findings.new(
            "reserved_ports_dropped",
            "warning",
            _RESERVED_PORTS,
            f"kubespray replaces the reserved ports with the NodePort range on every run, which drops {ports} "
            "until kube_netprep runs again or the host reboots.",
            "list those ports in additional_sysctl, and run kube_netprep.node.kubespray after kubespray as well as "
            "before it. Then add reserved_ports_dropped to ignore_findings.",
        )


def _reserved_beside_node_ports(options: Options, result: Result) -> str:
    node_ports = _numbers(word(options.get("kube_apiserver_node_port_range")) or _NODE_PORTS)
    reserved = next((need["value"] for need in result["sysctls"] if need["name"] == _RESERVED_PORTS), "")
    spans = [_numbers(part) for part in reserved.split(",") if part]
    below = [(span[0], min(span[-1], node_ports[0] - 1)) for span in spans]
    above = [(max(span[0], node_ports[-1] + 1), span[-1]) for span in spans]
    outside = [str(low) if low == high else f"{low}-{high}" for low, high in below + above if low <= high]
    return ", ".join(outside[:5]) + (" and more" if outside[5:] else "")


def _numbers(ports: str) -> list[int]:
    numbers = [int(number) for number in re.findall("[0-9]+", ports)]
    # Kubernetes also takes a range as a first port and an offset.
    return [numbers[0], sum(numbers)] if "+" in ports else numbers
