"""Turns the hosts' descriptions into what each of them is to probe."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping
from ipaddress import ip_address, ip_network
from typing import NamedTuple

from . import identity, selection
from .model import Data, Finding, Member, finding, listed, sentence, stacks


class Plan(NamedTuple):
    orders: dict[str, Data]
    findings: list[Finding]


def plan(members: Mapping[str, Member]) -> Plan:
    confused = identity.confusable(members)
    offers = {name: stacks(member) for name, member in members.items() if name not in confused and stacks(member)}
    chosen = selection.choose({n: selection.Node(_subnet(s), members[n]["is_server"]) for n, s in offers.items()})
    pairs = {(sender, receiver) for sender, peers in chosen.peers.items() for receiver in peers}
    apart = {(sender, receiver) for sender, receiver in pairs if offers[sender].keys().isdisjoint(offers[receiver])}
    callers = Counter(receiver for __, receiver in pairs - apart)
    # Comparing the lists of services once for each host, and not for each pair, keeps a large plan quick.
    texts = {(n, key): json.dumps(listed(s, "services")) for n, offer in offers.items() for key, s in offer.items()}

    orders = {}
    for sender, member in members.items():
        lists: dict[str, int] = {}
        targets = []
        for receiver in chosen.peers.get(sender, ()):
            for key, theirs in offers[receiver].items():
                if ours := offers[sender].get(key):
                    services = lists.setdefault(texts[receiver, key], len(lists))
                    target = _target(ours, theirs, both_ways=(receiver, sender) in pairs)
                    targets.append({**target, "number": members[receiver]["number"], "services": services})
        wanted = [[service for service in json.loads(text) if _is_for(member, service)] for text in lists]
        orders[sender] = {"services": wanted, "targets": targets, "callers": callers[sender]}

    findings = [*identity.duplicates(members), *identity.without_address(members)]
    if apart:
        message = "Some hosts were not tested against each other, because they have no IP stack in common."
        findings.append(finding("not_tested", (h for pair in apart for h in pair), message, "Use the same stacks."))
    if chosen.uncovered:
        message = (
            f"{len(chosen.uncovered)} pairs of subnets were not tested, such as {sentence(chosen.uncovered[0])}, "
            f"because no host probes more than {selection.ALL_PAIRS_UP_TO} peers."
        )
        findings.append(finding("not_tested", [], message, "Test those hosts by themselves, with --limit."))
    return Plan(orders, findings)


def _is_for(sender: Member, service: Data) -> bool:
    """Say whether a host is to probe a service. One that runs only etcd has no tunnel, and a worker needs no etcd."""
    if service["tunnel"]:
        return any(tunnel["kind"] == service["tunnel"] for tunnel in listed(sender["host"], "tunnels"))
    if networks := listed(service, "senders"):
        own = [ip_address(stack["address"]) for stack in stacks(sender).values()]
        return any(address in ip_network(network, strict=False) for network in networks for address in own)
    return service["from"] != "servers" or sender["is_server"]


def _target(ours: Data, theirs: Data, *, both_ways: bool) -> Data:
    # A tunnel needs its port open in both directions, so it can be judged only where both are probed.
    tunnels = [kind for kind in listed(ours, "tunnels") if both_ways and kind in listed(theirs, "tunnels")]
    pods = ours["sees_pods"] and theirs["sees_pods"]
    addresses = {key: theirs[key] for key in ("address", "tunnel_address")}
    return {**addresses, "mtu": theirs["nic"]["mtu"], "tunnels": tunnels, "pods": pods}


def _subnet(offer: Mapping[str, Data]) -> str:
    """Name the node's networks. Some clouds give each node a network of one address, which says nothing."""
    return " ".join(stack["subnet"] for stack in offer.values() if stack["subnet"].split("/")[0] != stack["address"])
