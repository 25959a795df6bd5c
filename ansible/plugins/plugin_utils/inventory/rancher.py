"""Reads the settings that k3s and RKE2 share. They are keys of config.yaml, and also flags of the same name."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from typing import Any, NamedTuple

import yaml
from ansible.errors import AnsibleActionFail

from ..values import Options, items, parse_yaml, switch, tcp_from_nodes, word

Config = dict[str, Any]

API_PORT = 6443
_PROXY_FLAGS = {
    "proxy-mode": "kube_proxy_mode",
    "ipvs-scheduler": "kube_proxy_scheduler",
    "ipvs-strict-arp": "kube_proxy_strict_arp",
    "ipvs-exclude-cidrs": "kube_proxy_exclude_cidrs",
}


class Node(NamedTuple):
    """What the inventory gives one host."""

    servers: list[str]
    is_server: bool
    own: Config
    # An agent gets the cluster's settings from a server, and the inventory may have them for the servers alone.
    cluster: Config


def from_yaml(variable: str, value: object) -> Config:
    """Return the keys of a variable that holds YAML as text, or already as a mapping."""
    try:
        keys = value if isinstance(value, Mapping) else parse_yaml(str(value or "")) or {}
    except yaml.MarkedYAMLError as error:
        # The error's own text quotes the line, which may hold the cluster's token.
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise AnsibleActionFail(f"{variable} is not valid YAML{line}: {error.problem}") from None
    if not isinstance(keys, Mapping):
        raise AnsibleActionFail(f"{variable} must hold keys and values, as config.yaml does.")
    # A plus sign appends to the value of an earlier file.
    return {str(key).rstrip("+"): item for key, item in keys.items()}


def from_flags(variable: str, value: object) -> Config:
    """Return the flags of a command line. One that is repeated gives a list."""
    try:
        words = shlex.split(str(value or ""))
    except ValueError as error:
        raise AnsibleActionFail(f"{variable} is not a valid command line: {error}") from None
    found: dict[str, list[Any]] = {}
    for this, following in zip(words, [*words[1:], "--"]):
        if this.startswith("--"):
            name, equals, given = this[2:].partition("=")
            is_switch = following.startswith("--") and name != "kube-proxy-arg"
            found.setdefault(name, []).append(given if equals else True if is_switch else following)
    return {name: values if len(values) > 1 else values[0] for name, values in found.items()}


def is_on(config: Config, key: str) -> bool:
    return switch(key, config.get(key))


def options(node: Node) -> Options:
    """Return the options that mean the same with both installers."""
    cluster, own = node.cluster, node.own
    found: Options = {}
    if word(node_ports := cluster.get("service-node-port-range")):
        found["kube_apiserver_node_port_range"] = node_ports
    if services := listed(cluster.get("service-cidr")):
        found["kube_service_addresses"] = services
    if pods := listed(cluster.get("cluster-cidr")):
        found["kube_pods_subnet"] = pods
        found["ipv4_stack"] = any(":" not in subnet for subnet in pods)
        found["ipv6_stack"] = any(":" in subnet for subnet in pods)
    if is_on(cluster, "disable-kube-proxy") or is_on(own, "disable-kube-proxy"):
        found["kube_proxy_remove"] = True
    if addresses := listed(own.get("node-ip")):
        found.update(node_address=addresses, node_address_pinned=True)

    arguments = own.get("kube-proxy-arg") or []
    for argument in arguments if isinstance(arguments, list) else [arguments]:
        name, equals, value = str(argument).strip().lstrip("-").partition("=")
        if name in _PROXY_FLAGS:
            found[_PROXY_FLAGS[name]] = value if equals else True
    return found


def registry_flows(node: Node, *ports_of_agents: str) -> list[Options]:
    """Return the traffic with which the embedded registry shares images between the nodes."""
    ports = ("5001", *(() if node.is_server else ports_of_agents))
    return [tcp_from_nodes(port) for port in ports] if is_on(node.cluster, "embedded-registry") else []


def server_roles(own: Config, *, has_etcd: bool) -> list[str]:
    """A server runs pods too, and may leave out either half of the control plane."""
    runs = {
        "control_plane": not is_on(own, "disable-apiserver"),
        "etcd": has_etcd and not is_on(own, "disable-etcd") and not own.get("datastore-endpoint"),
        "worker": True,
    }
    return [role for role, is_run in runs.items() if is_run]


def version(value: object) -> Options:
    """A channel such as stable says nothing of the version, which the result then shows as assumed."""
    return {"kube_version": value} if word(value).lstrip("v")[:1].isdigit() else {}


def listed(value: object) -> list[str]:
    """Return the parts of a list whose items may themselves have commas."""
    return [part for item in items(value) for part in items(item) if part]
