"""Chooses whom each node probes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

# Up to this many nodes every pair is tested. No node ever probes more peers than this.
ALL_PAIRS_UP_TO = 250
# Beyond that, each node probes its neighbours on both sides, and this many control plane or etcd hosts.
_NEIGHBOURS = 2
_SERVERS = 7
# A server probes this many nodes from all over the cluster.
_SERVER_SAMPLE = 32


class Node(NamedTuple):
    subnet: str
    is_server: bool


class Selection(NamedTuple):
    peers: dict[str, list[str]]
    # The pairs of subnets that did not fit within the bound.
    uncovered: list[tuple[str, str]]


def choose(nodes: Mapping[str, Node]) -> Selection:
    hosts = list(nodes)
    if len(hosts) <= ALL_PAIRS_UP_TO:
        # Each starts with the next host, so that not all call the same one at once.
        return Selection({host: hosts[i + 1 :] + hosts[:i] for i, host in enumerate(hosts)}, [])

    peers: dict[str, dict[str, None]] = {host: {} for host in hosts}
    servers = [host for host in hosts if nodes[host].is_server]
    subnets: dict[str, list[str]] = {}
    for i, host in enumerate(hosts):
        subnets.setdefault(nodes[host].subnet, []).append(host)
        # Only one way, since a server could not probe every node in return.
        peers[host].update(dict.fromkeys(_around(servers, i, min(_SERVERS, len(servers)))))

    def join(one: str, other: str) -> bool:
        has_room = all(b in peers[a] or len(peers[a]) < ALL_PAIRS_UP_TO for a, b in ((one, other), (other, one)))
        if has_room:
            peers[one][other] = peers[other][one] = None
        return has_room

    for ring in (hosts, servers, *subnets.values()):
        for i, host in enumerate(ring):
            for neighbour in _around(ring, i + 1, _NEIGHBOURS):
                join(host, neighbour)
    for i, server in enumerate(servers):
        for host in hosts[i :: len(hosts) // _SERVER_SAMPLE][:_SERVER_SAMPLE]:
            join(server, host)

    # The nodes of a subnet take turns to stand for it.
    uncovered = [
        (one, other)
        for (i, one), (j, other) in combinations(enumerate(subnets), 2)
        if not join(_around(subnets[one], j, 1)[0], _around(subnets[other], i, 1)[0])
    ]
    return Selection({host: [peer for peer in peers[host] if peer != host] for host in hosts}, uncovered)


def _around(ring: Sequence[str], start: int, count: int) -> list[str]:
    return [ring[(start + step) % len(ring)] for step in range(count)]
