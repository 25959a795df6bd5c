"""Finds what the hosts' own descriptions show, before any packet is sent."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ..names import group, names
from .model import Finding, Member, finding, listed, sentence, stacks

_ADDRESS, _MAC = "the node address", "the MAC address"
_FIXES = {
    _ADDRESS: "Give each host an address of its own. If the cluster is to use another interface than that of the "
    "default route, set ip or node_address for each host.",
    _MAC: "Give each NIC a MAC address of its own.",
    "the product UUID": "Give each virtual machine a UUID of its own in the hypervisor.",
    "the host name": "Give each host a name of its own, with hostnamectl set-hostname.",
}


def duplicates(members: Mapping[str, Member]) -> list[Finding]:
    """Give one finding for all that the same hosts share, since a cloned machine shares several things."""
    shared: dict[tuple[str, ...], list[tuple[str, str]]] = {}
    for mark, hosts in _shared(members).items():
        shared.setdefault(tuple(hosts), []).append(mark)
    confused = confusable(members)
    return [
        finding(
            "duplicate_identity",
            hosts,
            f"{names(hosts)} share {sentence(f'{kind} {value}' for kind, value in marks)}."
            + (" Packets cannot tell them apart, so they were not probed." if confused.issuperset(hosts) else ""),
            " ".join(dict.fromkeys(_FIXES[kind] for kind, __ in marks)),
        )
        for hosts, marks in shared.items()
    ]


def confusable(members: Mapping[str, Member]) -> set[str]:
    """Return the hosts that share an address, or a MAC address within one subnet."""
    confused: set[str] = set()
    for (kind, __), hosts in _shared(members).items():
        if kind == _ADDRESS:
            confused.update(hosts)
        elif kind == _MAC:
            by_subnet = group((stack["subnet"], host) for host in hosts for stack in stacks(members[host]).values())
            confused.update(host for near in by_subnet.values() if len(near) > 1 for host in near)
    return confused


def without_address(members: Mapping[str, Member]) -> Iterator[Finding]:
    fix = "Set ip or node_address to an address that `ip address` shows on the host."
    for name, member in members.items():
        if strangers := listed(member["host"], "strangers"):
            message = f"No interface of {name} has its node address {sentence(strangers)}."
            yield finding("peer_unreachable", [name], message, fix)
    if lost := [name for name, m in members.items() if not stacks(m) and not listed(m["host"], "strangers")]:
        yield finding("peer_unreachable", lost, f"No node address is known for {names(lost)}.", fix)


def _shared(members: Mapping[str, Member]) -> dict[tuple[str, str], list[str]]:
    marks = group((mark, name) for name, member in members.items() for mark in dict.fromkeys(_marks(member)))
    return {(kind, value): hosts for (kind, value), hosts in marks.items() if len(hosts) > 1 and value.strip("0:-")}


def _marks(member: Member) -> Iterator[tuple[str, str]]:
    for stack in stacks(member).values():
        yield _ADDRESS, stack["address"]
    for stack in stacks(member).values():
        yield _MAC, stack["nic"]["mac"]
    yield "the product UUID", member["host"]["product_uuid"]
    if member["keeps_hostname"]:
        # kubelet names the node in lower case.
        yield "the host name", member["host"]["hostname"].lower()
