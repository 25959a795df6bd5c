"""Turns the hosts' descriptions into what each of them is to probe."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping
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
    callers = Counter(receiver for _, receiver in pairs - apart)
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
        # A host that runs only etcd has no tunnel, and need not reach the others'.
        kinds = {"", *(tunnel["kind"] for tunnel in listed(member["host"], "tunnels"))}
        wanted = [[service for service in json.loads(text) if service["tunnel"] in kinds] for text in lists]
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


def _target(ours: Data, theirs: Data, *, both_ways: bool) -> Data:
    # A tunnel needs its port open in both directions, so it can be judged only where both are probed.
    tunnels = [kind for kind in listed(ours, "tunnels") if both_ways and kind in listed(theirs, "tunnels")]
    pods = ours["sees_pods"] and theirs["sees_pods"]
    return {"address": theirs["address"], "mtu": theirs["nic"]["mtu"], "tunnels": tunnels, "pods": pods}


def _subnet(offer: Mapping[str, Data]) -> str:
    """Name the node's networks. Some clouds give each node a network of one address, which says nothing."""
    return " ".join(stack["subnet"] for stack in offer.values() if stack["subnet"].split("/")[0] != stack["address"])
