"""Turns the variables of lablabs/ansible-role-rke2 into the module's options."""

from __future__ import annotations

from collections.abc import Callable

from ..values import Options, Variables, flag, if_known, switch, word
from . import catalog, rancher
from .layout import Layout

# The variables that the role writes to config.yaml, by their key there.
_KEYS = {
    "cluster-cidr": "rke2_cluster_cidr",
    "cni": "rke2_cni",
    "disable-kube-proxy": "disable_kube_proxy",
    "https-listen-port": "rke2_apiserver_dest_port",
    "kube-proxy-arg": "rke2_kube_proxy_arg",
    "service-cidr": "rke2_service_cidr",
}


def describes(host: str, variables: Variables, layout: Layout) -> bool:
    """Its groups alone do not tell, since many inventories for kubeadm have masters and workers too."""
    return not layout.has(["kube_control_plane"]) and any(name.startswith("rke2_") for name in variables)


def options(host: str, variables: Variables, layout: Layout, variables_of: Callable[[str], Variables]) -> Options:
    servers = layout.members([variables.get("rke2_servers_group_name") or "masters"])
    own = _config(variables, "server" if host in servers else "agent")
    cluster = own if host in servers else _config(variables_of(servers[0]) if servers else variables, "server")

    # multus only adds interfaces beside those of the real plugin.
    plugins = (name for name in map(word, rancher.listed(cluster.get("cni"))) if name != "multus")
    found = {"kube_installer": "rke2", **rancher.version(variables.get("rke2_version"))}
    if plugin := next(plugins, ""):
        found["kube_network_plugin"] = "cni" if plugin == "none" else plugin
    found.update(catalog.RKE2_OPTIONS.get(plugin, {}))

    if host in servers:
        found["node_roles"] = rancher.server_roles(own, has_etcd=True)
        found.update(_kube_vip(variables))
    elif servers:
        found["node_roles"] = ["worker"]
    return {**found, **rancher.options(cluster, own)}


def _config(variables: Variables, kind: str) -> rancher.Config:
    config = {key: variables[name] for key, name in _KEYS.items() if name in variables}
    name = f"rke2_{kind}_options"
    for entry in variables.get(name) or []:
        config.update(rancher.from_yaml(name, entry))
    return config


def _kube_vip(variables: Variables) -> Options:
    if not all(switch(name, variables.get(name)) for name in ("rke2_ha_mode", "rke2_ha_mode_kubevip")):
        return {}
    return {
        "kube_vip_enabled": True,
        "kube_vip_arp_enabled": flag(variables.get("rke2_kubevip_arp_enable"), default=True),
        "kube_vip_lb_enable": variables.get("rke2_kubevip_ipvs_lb_enable"),
        "kube_vip_address": if_known(variables, "rke2_api_ip"),
    }
