"""Turns the variables of k3s-io/k3s-ansible into the module's options."""

from __future__ import annotations

from collections.abc import Callable

from ..values import Options, Variables, flag, switch, word
from . import catalog, rancher
from .layout import K3S_CLUSTER, Layout
from .rancher import Node

_TUNNELS = {"vxlan": ["vxlan"], "host-gw": [], "wireguard-native": ["wireguard"]}


def describes(host: str, variables: Variables, layout: Layout) -> bool:
    return host in layout.members([K3S_CLUSTER]) or (not layout.has([K3S_CLUSTER]) and "k3s_version" in variables)


def opens_firewall(host: str, variables: Variables, layout: Layout) -> bool:
    """k3s-ansible opens firewalld and ufw, unless its own variable manage_firewall is false."""
    return describes(host, variables, layout) and flag(variables.get("manage_firewall"), default=True)


def read(host: str, variables: Variables, layout: Layout, variables_of: Callable[[str], Variables]) -> Node:
    servers = layout.members([variables.get("server_group") or "server"])
    if host in servers:
        config = _config(variables, "server")
        return Node(servers, True, config, config)
    cluster = _config(variables_of(servers[0]) if servers else variables, "server")
    return Node(servers, False, _config(variables, "agent"), cluster)


def options(node: Node, variables: Variables) -> Options:
    found = {"kube_installer": "k3s", **rancher.version(variables.get("k3s_version"))}
    # api_port is where the nodes look for the API server, such as on a load balancer. It does not move the server.
    if word(node.cluster.get("https-listen-port")) or word(variables.get("api_port")):
        found["kube_apiserver_port"] = node.cluster.get("https-listen-port") or rancher.API_PORT
    if backend := word(node.cluster.get(catalog.K3S_KEYS["backend"])):
        found["kube_network_plugin"] = "cni" if backend == "none" else catalog.PLUGINS["k3s"]
    if backend in _TUNNELS:
        found["network_tunnels"] = _TUNNELS[backend]
    if word(interface := node.own.get(catalog.K3S_KEYS["interface"])):
        found["tunnel_interface"] = interface
    if flows := rancher.registry_flows(node):
        found["additional_flows"] = flows

    if node.is_server:
        # A single server keeps its data in SQLite.
        external = switch("use_external_database", variables.get("use_external_database"))
        has_etcd = (len(node.servers) > 1 and not external) or rancher.is_on(node.own, "cluster-init")
        found["node_roles"] = rancher.server_roles(node.own, has_etcd=has_etcd)
    elif node.servers:
        found["node_roles"] = ["worker"]
    return {**found, **rancher.options(node)}


def external_addresses(node: Node) -> list[str] | None:
    """Return the addresses to which the other nodes send the tunnel, or None if the node's own are used."""
    if not rancher.is_on(node.cluster, catalog.K3S_KEYS["external"]):
        return None
    return rancher.listed(node.own.get("node-external-ip"))


def _config(variables: Variables, kind: str) -> rancher.Config:
    file, flags = f"{kind}_config_yaml", f"extra_{kind}_args"
    return {**rancher.from_yaml(file, variables.get(file)), **rancher.from_flags(flags, variables.get(flags))}
