"""Turns the variables of k3s-io/k3s-ansible into the module's options."""

from __future__ import annotations

from collections.abc import Callable

from ..values import Options, Variables, flag, switch, word
from . import catalog, rancher
from .layout import K3S_CLUSTER, Layout

_TUNNELS = {"vxlan": ["vxlan"], "host-gw": [], "wireguard-native": ["wireguard"]}


def describes(host: str, variables: Variables, layout: Layout) -> bool:
    return host in layout.members([K3S_CLUSTER]) or (not layout.has([K3S_CLUSTER]) and "k3s_version" in variables)


def opens_firewall(host: str, variables: Variables, layout: Layout) -> bool:
    """k3s-ansible opens firewalld and ufw, unless its own variable manage_firewall is false."""
    return describes(host, variables, layout) and flag(variables.get("manage_firewall"), default=True)


def options(host: str, variables: Variables, layout: Layout, variables_of: Callable[[str], Variables]) -> Options:
    servers = layout.members([variables.get("server_group") or "server"])
    own = _config(variables, "server" if host in servers else "agent")
    # An agent gets the cluster's settings from a server, and the inventory may have them for the servers alone.
    cluster = own if host in servers else _config(variables_of(servers[0]) if servers else variables, "server")

    found = {"kube_installer": "k3s", **rancher.version(variables.get("k3s_version"))}
    if word(variables.get("api_port")):
        found["kube_apiserver_port"] = variables["api_port"]
    if backend := word(cluster.get(catalog.K3S_BACKEND)):
        found["kube_network_plugin"] = "cni" if backend == "none" else catalog.PLUGINS["k3s"]
    if backend in _TUNNELS:
        found["network_tunnels"] = _TUNNELS[backend]

    if host in servers:
        # A single server keeps its data in SQLite.
        external = switch("use_external_database", variables.get("use_external_database"))
        has_etcd = (len(servers) > 1 and not external) or rancher.is_on(own, "cluster-init")
        found["node_roles"] = rancher.server_roles(own, has_etcd=has_etcd)
    elif servers:
        found["node_roles"] = ["worker"]
    return {**found, **rancher.options(cluster, own)}


def _config(variables: Variables, kind: str) -> rancher.Config:
    file, flags = f"{kind}_config_yaml", f"extra_{kind}_args"
    return {**rancher.from_yaml(file, variables.get(file)), **rancher.from_flags(flags, variables.get(flags))}
