"""Says what a cluster would lose in another mode, from what its nodes have seen."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from .. import findings
from ..findings import Finding
from ..names import count
from . import objects
from .objects import Object

Evidence = Mapping[str, Any]
_WAIVER = "accept the loss with -e kube_netprep_ignore_findings=switch_unsafe."


def unsafe(subject: str, message: str, fix: str) -> Finding:
    return findings.for_module("switch_unsafe", subject, message, f"{fix}, or {_WAIVER}")


def node_port_names(services: Iterable[Object]) -> dict[str, str]:
    ports = (
        (port.get("nodePort"), service) for service in objects.proxied(services) for port in service["spec"]["ports"]
    )
    return {str(port): f"{port} of {objects.name_of(service)}" for port, service in ports if port}


def of_node_ports(
    evidence: Evidence, mode: str, node_ports: Mapping[str, str], primary: Sequence[str], addresses: Sequence[str]
) -> Iterator[Finding]:
    """Name the calls to NodePorts that the mode would not answer. addresses is its nodePortAddresses."""
    uses: dict[str, list[str]] = {}
    for use in sorted(evidence["uses"], key=lambda use: use["port"]):
        if name := node_ports.get(str(use["port"])):
            uses.setdefault(use["address"], []).append(f"{count(use['connections'], 'connection')} to {name}")

    local = [what for address, seen in uses.items() if ipaddress.ip_address(address).is_loopback for what in seen]
    if mode != "iptables" and (local or evidence["localhost_packets"]):
        seen = (
            ", ".join(local[:5]) or f"kube-proxy has counted {count(evidence['localhost_packets'], 'call')} since boot"
        )
        message = f"NodePorts are used on localhost ({seen}), where {mode} mode does not answer."
        yield unsafe("localhost", message, "point those clients at the node's address and then waive this")

    for address, seen_there in sorted(uses.items()):
        if not ipaddress.ip_address(address).is_loopback and not _answers(address, mode, primary, addresses):
            message = (
                f"NodePorts are used on {address} ({', '.join(seen_there[:5])}), "
                f"but {mode} mode would answer only on {', '.join(addresses or primary)}."
            )
            fix = 'set kube_proxy_nodeport_addresses: ["0.0.0.0/0", "::/0"] to answer on every address as today'
            yield unsafe(address, message, fix)


def _answers(address: str, mode: str, primary: Sequence[str], addresses: Sequence[str]) -> bool:
    if list(addresses) == ["primary"] or (not addresses and mode == "nftables"):
        return address in primary
    networks = [ipaddress.ip_network(network, strict=False) for network in addresses]
    own_stack = [network for network in networks if network.version == ipaddress.ip_address(address).version]
    return not own_stack or any(ipaddress.ip_address(address) in network for network in own_stack)


def has_other_addresses(evidence: Evidence, primary: Sequence[str], pod_networks: Sequence[str]) -> bool:
    """Say whether a mode that answers everywhere would open the NodePorts on a further network."""
    pods = [ipaddress.ip_network(network.strip(), strict=False) for network in pod_networks if network.strip()]
    stacks = {":" in address for address in primary}
    others = (found for found in evidence["addresses"] if found not in primary and (":" in found) in stacks)
    return any(not any(ipaddress.ip_address(found) in network for network in pods) for found in others)


def passed_on_outside_pods(services: Iterable[Object], slices: Iterable[Object], node_addresses: set[str]) -> list[str]:
    """Name the Services whose calls from outside go on to something that is no pod. No plugin accepts those."""
    exposed = {
        objects.name_of(service)
        for service in objects.proxied(services)
        if service["spec"].get("externalTrafficPolicy") == "Cluster"
    }
    named = set()
    for found in slices:
        name = (
            f"{found['metadata']['namespace']}/{found['metadata'].get('labels', {}).get('kubernetes.io/service-name')}"
        )
        for endpoint in found.get("endpoints") or []:
            if endpoint.get("targetRef", {}).get("kind") != "Pod" or node_addresses.intersection(endpoint["addresses"]):
                named.add(name)
    return sorted(named & exposed)


def of_accept_rules(evidence: Evidence, mode: str, services: Sequence[str]) -> Iterator[Finding]:
    if mode == "nftables" and evidence["drops_forwarded"] and services:
        message = (
            f"iptables' FORWARD chain has the policy DROP, and calls from outside to {', '.join(services[:5])} "
            "go on to addresses that are no pods. In nftables mode kube-proxy has no rule that accepts them."
        )
        rule = "iptables -A FORWARD -m conntrack --ctstate DNAT -j ACCEPT"
        yield unsafe("FORWARD", message, f"add a lasting rule such as `{rule}` and then waive this")


def of_api_server(server: str, held: Mapping[str, Any]) -> Iterator[Finding]:
    if server in held["services"].get("TCP", []):
        message = (
            f"kube-proxy reaches the API server at {server}, which is a Service. Without rules it could not start."
        )
        yield unsafe("api", message, "point kubeconfig.conf in the ConfigMap kube-proxy at the API server itself")


def are_node_port_addresses(given: Sequence[str]) -> bool:
    try:
        return list(given) == ["primary"] or all(
            "/" in text and ipaddress.ip_network(text, strict=False) for text in given
        )
    except ValueError:
        return False
