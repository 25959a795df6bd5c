"""Turns the variables of lablabs/ansible-role-rke2 into the module's options."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

from ..values import Options, Variables, flag, if_known, switch, word
from . import catalog, rancher
from .layout import Layout
from .rancher import Config, Node

# The variables that the role writes to config.yaml before rke2_server_options, and after it. The last line wins.
_EARLY_KEYS = {"cni": "rke2_cni", "disable-kube-proxy": "disable_kube_proxy"}
_LATE_KEYS = {
    "kube-proxy-arg": "rke2_kube_proxy_arg",
    "cluster-cidr": "rke2_cluster_cidr",
    "service-cidr": "rke2_service_cidr",
}
# It writes these even when their variables are not set.
_ALWAYS_WRITTEN = {"cluster-cidr": "10.42.0.0/16", "service-cidr": "10.43.0.0/16"}
_SUPERVISOR_PORT = "9345"
# keepalived's VRRP. The clients of etcd are the servers.
_VRRP = {"protocol": "112", "from": "etcd_clients"}
# The first patch release of each minor version that has kube-proxy's nftables mode.
NFTABLES_SINCE = {34: 10, 35: 7, 36: 3}


def describes(host: str, variables: Variables, layout: Layout) -> bool:
    """Its groups alone do not tell, since many inventories for kubeadm have masters and workers too."""
    if layout.has(["kube_control_plane"]):
        return False
    return is_rancherfederal(host, variables, layout) or any(name.startswith("rke2_") for name in variables)


def is_rancherfederal(host: str, variables: Variables, layout: Layout) -> bool:
    """Say whether the host is in the groups of rancherfederal/rke2-ansible, whose variables are not read."""
    return host in layout.members(["rke2_servers", "rke2_agents"]) and not _servers(variables, layout)


def read(host: str, variables: Variables, layout: Layout, variables_of: Callable[[str], Variables]) -> Node:
    servers = _servers(variables, layout)
    if host in servers:
        is_agent_too = host in layout.members([variables.get("rke2_agents_group_name") or "workers"])
        config = _config(variables, "server", *["agent"] * is_agent_too)
        return Node(servers, True, config, config)
    cluster = _config(variables_of(servers[0]) if servers else variables, "server")
    return Node(servers, False, _config(variables, "agent"), cluster)


def options(node: Node, variables: Variables) -> Options:
    found = {"kube_installer": "rke2", **rancher.version(variables.get("rke2_version"))}
    # The role only checks the API server's health on that port. RKE2 cannot move the server.
    if word(variables.get("rke2_apiserver_dest_port")):
        found["kube_apiserver_port"] = rancher.API_PORT
    # multus only adds interfaces beside those of the real plugin.
    plugins = (name for name in map(word, rancher.listed(node.cluster.get("cni"))) if name != "multus")
    if plugin := next(plugins, ""):
        found["kube_network_plugin"] = "cni" if plugin == "none" else plugin
    found.update(catalog.RKE2_OPTIONS.get(plugin, {}))
    flows = rancher.registry_flows(node, _SUPERVISOR_PORT)

    if node.is_server:
        found["node_roles"] = rancher.server_roles(node.own, has_etcd=True)
        if switch("rke2_ha_mode", variables.get("rke2_ha_mode")):
            if flag(variables.get("rke2_ha_mode_keepalived"), default=True):
                flows.append(_VRRP)
            elif switch("rke2_ha_mode_kubevip", variables.get("rke2_ha_mode_kubevip")):
                found.update(_kube_vip(variables))
    elif node.servers:
        found["node_roles"] = ["worker"]
    if flows:
        found["additional_flows"] = flows
    return {**found, **rancher.options(node)}


def has_nftables_mode(version: object) -> bool | None:
    """Say whether this release of RKE2 has that mode, or return None if the version does not tell."""
    numbers = re.match(r"v?1\.([0-9]+)(?:\.([0-9]+))?", word(version))
    if not numbers:
        return None
    minor = int(numbers[1])
    if minor not in NFTABLES_SINCE:
        return minor > max(NFTABLES_SINCE)
    return int(numbers[2]) >= NFTABLES_SINCE[minor] if numbers[2] else None


def _servers(variables: Variables, layout: Layout) -> list[str]:
    return layout.members([variables.get("rke2_servers_group_name") or "masters"])


def _config(variables: Variables, *kinds: str) -> Config:
    config = {key: variables[name] for key, name in _EARLY_KEYS.items() if name in variables}
    for name in (f"rke2_{kind}_options" for kind in kinds):
        config.update(rancher.from_yaml(name, "\n".join(map(_lines, variables.get(name) or []))))
    config.update({key: default for key, default in _ALWAYS_WRITTEN.items() if key in config})
    return {**config, **{key: variables[name] for key, name in _LATE_KEYS.items() if name in variables}}


def _lines(entry: object) -> str:
    """Return an entry of the options as the role writes it. A list may go on in the entries that follow."""
    if isinstance(entry, Mapping):
        return "\n".join(f"{key}: {value}" for key, value in entry.items())
    return str(entry)


def _kube_vip(variables: Variables) -> Options:
    return {
        "kube_vip_enabled": True,
        "kube_vip_arp_enabled": flag(variables.get("rke2_kubevip_arp_enable"), default=True),
        "kube_vip_lb_enable": variables.get("rke2_kubevip_ipvs_lb_enable"),
        "kube_vip_address": if_known(variables, "rke2_api_ip"),
    }
