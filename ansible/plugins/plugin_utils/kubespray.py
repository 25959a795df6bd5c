"""Turns a host's kubespray variables and groups into the module's options."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from typing import Any

from .values import Options, flag, items, switch, word

Groups = Mapping[str, Sequence[str]]
Variables = Mapping[str, Any]

# Variables that are the option of the same name.
OPTIONS = (
    "additional_sysctl",
    "calico_bpf_enabled",
    "cilium_kube_proxy_replacement",
    "enable_nodelocaldns",
    "ipv4_stack",
    "ipv6_stack",
    "kube_apiserver_node_port_range",
    "kube_apiserver_port",
    "kube_network_plugin",
    "kube_pods_subnet",
    "kube_proxy_exclude_cidrs",
    "kube_proxy_mode",
    "kube_proxy_remove",
    "kube_proxy_scheduler",
    "kube_proxy_strict_arp",
    "kube_router_run_service_proxy",
    "kube_service_addresses",
    "kube_version",
    "kube_vip_address",
    "kube_vip_arp_enabled",
    "kube_vip_enabled",
    "kube_vip_lb_enable",
    "kube_vip_lb_fwdmethod",
    "kubeadm_ignore_preflight_errors",
    "metallb_enabled",
)

# For each plugin, the variables that choose its tunnels, with kubespray's defaults.
_FLANNEL = {"flannel_backend_type": "vxlan"}
_TUNNEL_VARIABLES: dict[str, dict[str, str]] = {
    "calico": {
        "calico_vxlan_mode": "always",
        "calico_vxlan_mode_ipv6": "always",
        "calico_ipip_mode": "never",
        "calico_wireguard_enabled": "false",
    },
    "canal": _FLANNEL,
    "cilium": {"cilium_tunnel_mode": "vxlan", "cilium_encryption_enabled": "false", "cilium_encryption_type": "ipsec"},
    "flannel": _FLANNEL,
    "kube-ovn": {"kube_ovn_tunnel_type": "geneve"},
}

# Every variable that is read.
VARIABLES = frozenset(
    (
        *OPTIONS,
        *(name for names in _TUNNEL_VARIABLES.values() for name in names),
        "enable_dual_stack_networks",
        "kube_netprep_options",
        "kube_pods_subnet_ipv6",
        "kube_proxy_deployed",
        "kube_proxy_ipvs_modules",
        "kube_service_addresses_ipv6",
    )
)

# kubespray still takes the old names of its groups.
_CONTROL_PLANE = ("kube_control_plane", "kube-master")
_NODES = ("k8s_cluster", "kube_node", "kube-node")
_CLUSTER_GROUPS = (*_NODES, *_CONTROL_PLANE, "calico_rr", "calico-rr")
_PROXY_REPLACEMENTS = {
    "calico": "calico_bpf_enabled",
    "cilium": "cilium_kube_proxy_replacement",
    "kube-router": "kube_router_run_service_proxy",
}


def cluster_groups(groups: Groups) -> list[str]:
    """Return the groups that hold the cluster's hosts, or none when the inventory is not kubespray's.

    k8s_cluster alone will not do: kubespray fills it at run time, and only within --limit.
    """
    if _has(groups, _NODES) or (_has(groups, _CONTROL_PLANE) and "etcd" in groups):
        return [name for name in _CLUSTER_GROUPS if name in groups]
    return []


def in_cluster(groups: Groups, group_names: Sequence[str]) -> bool:
    wanted = cluster_groups(groups)
    return not wanted or _has(group_names, wanted)


def control_plane(groups: Groups) -> list[str]:
    return list(dict.fromkeys(host for name in _CONTROL_PLANE for host in groups.get(name, [])))


def lacks_cluster_variables(groups: Groups, group_names: Sequence[str]) -> bool:
    """Say whether --limit kept a host out of k8s_cluster, and so from that group's variables."""
    return "k8s_cluster" in groups and "k8s_cluster" not in group_names


def _has(present: Container[str], names: Sequence[str]) -> bool:
    return any(name in present for name in names)


def module_options(variables: Variables, groups: Groups, group_names: Sequence[str], mode: str = "") -> Options:
    """Return the options for a host with these templated variables. A mode, if given, is the cluster's."""
    overrides = dict(variables.get("kube_netprep_options") or {})
    if mode:
        overrides["kube_proxy_mode"] = mode

    options = {name: variables[name] for name in OPTIONS if name in variables}
    if not word(options.get("ipv6_stack")) and "enable_dual_stack_networks" in variables:
        options["ipv6_stack"] = variables["enable_dual_stack_networks"]
    if word(variables.get("kube_proxy_deployed")):
        options["kube_proxy_remove"] = not switch("kube_proxy_deployed", variables["kube_proxy_deployed"])
        if not options["kube_proxy_remove"]:
            options = {name: value for name, value in options.items() if name not in _PROXY_REPLACEMENTS.values()}
    if _has(groups, _CONTROL_PLANE) and not _has(group_names, _CONTROL_PLANE):
        for name in ("kube_vip_enabled", "kube_vip_lb_enable", "kube_vip_arp_enabled"):
            options.pop(name, None)

    # kubespray defines the subnets of both families. The module ignores those of a stack that is off.
    for name in ("kube_pods_subnet", "kube_service_addresses"):
        if f"{name}_ipv6" in variables:
            options[name] = items(options.get(name)) + items(variables[f"{name}_ipv6"])

    chosen = {**options, **overrides}
    ipv4, ipv6 = flag(chosen.get("ipv4_stack"), default=True), flag(chosen.get("ipv6_stack"))
    tunnels = _tunnels(word(chosen.get("kube_network_plugin")), variables, ipv4=ipv4, ipv6=ipv6)
    if tunnels is not None:
        options["network_tunnels"] = tunnels

    options.update(overrides)
    if requested_mode(options) == "ipvs" and (more := items(variables.get("kube_proxy_ipvs_modules"))):
        options["additional_modules"] = items(options.get("additional_modules")) + more
    return options


def requested_mode(options: Options) -> str:
    """Return the mode that the options ask for: a mode of kube-proxy, auto or none."""
    replacement = options.get(_PROXY_REPLACEMENTS.get(word(options.get("kube_network_plugin")), ""))
    if flag(options.get("kube_proxy_remove")) or flag(replacement) or word(replacement) == "strict":
        return "none"
    return word(options.get("kube_proxy_mode")) or "auto"


def _tunnels(plugin: str, variables: Variables, *, ipv4: bool, ipv6: bool) -> list[str] | None:
    """Return None when no variable speaks of the plugin's tunnels, which leaves them to the module."""
    defaults = _TUNNEL_VARIABLES.get(plugin, {})
    if not any(word(variables.get(name)) for name in defaults):
        return None
    said = {name: word(variables.get(name)) or default for name, default in defaults.items()}
    if plugin == "calico":
        on = {name for name, value in said.items() if value not in ("never", "false")}
        used = {
            "vxlan": (ipv4 and "calico_vxlan_mode" in on) or (ipv6 and "calico_vxlan_mode_ipv6" in on),
            "ipip": ipv4 and "calico_ipip_mode" in on,
            "wireguard": switch("calico_wireguard_enabled", said["calico_wireguard_enabled"]),
        }
        return [tunnel for tunnel, is_used in used.items() if is_used]
    if not switch("cilium_encryption_enabled", said.get("cilium_encryption_enabled")):
        said.pop("cilium_encryption_type", None)
    return [value for value in said.values() if value in ("vxlan", "geneve", "ipip", "wireguard")]
