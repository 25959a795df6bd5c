"""The values that the steps of the connectivity test share. schemas/responder.json says what hosts send."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypedDict

# A sender and a receiver, by their inventory names.
Pair = tuple[str, str]
# A JSON object from a responder, or for one.
Data = dict[str, Any]

# The order of findings that are equally severe: causes come before what they may explain.
CODES = (
    "unreachable",
    "not_examined",
    "duplicate_identity",
    "peer_unreachable",
    "component_down",
    "flow_blocked",
    "tunnel_broken",
    "mtu_black_hole",
    "mtu_mismatch",
    "not_tested",
)


class Member(TypedDict):
    """A host whose responder has started."""

    number: int
    is_server: bool
    keeps_hostname: bool
    host: Data


class Finding(TypedDict):
    """A finding that is yet to be judged. The module gives it its severity."""

    code: str
    message: str
    fix: str
    hosts: list[str]


def finding(code: str, hosts: Iterable[str], message: str, fix: str) -> Finding:
    return {"code": code, "message": message, "fix": fix, "hosts": sorted(set(hosts))}


def listed(data: Data, key: str) -> list[Any]:
    """Return a list that a responder sends as null, or not at all, when it is empty."""
    return list(data.get(key) or ())


def stack_of(address: str) -> str:
    return "IPv6" if ":" in address else "IPv4"


def stacks(member: Member) -> dict[str, Data]:
    return {stack_of(stack["address"]): stack for stack in listed(member["host"], "stacks")}


def sentence(items: Iterable[str]) -> str:
    """Join distinct items as in "a, b and c"."""
    distinct: Sequence[str] = list(dict.fromkeys(filter(None, items)))
    return " and ".join(filter(None, [", ".join(distinct[:-1]), *distinct[-1:]]))
