"""Groups hosts, and names many of them in few words."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

_NUMBERED = re.compile(r"(.*?)([0-9]{1,9})([^0-9]*)")
_SHORTEST_RANGE = 3


def group(pairs: Iterable[tuple[Any, str]]) -> dict[Any, list[str]]:
    hosts: dict[Any, list[str]] = {}
    for key, host in pairs:
        hosts.setdefault(key, []).append(host)
    return hosts


def names(hosts: Sequence[str], limit: int = 20) -> str:
    """Name the hosts with at most this many entries. Consecutive numbers become a range, as in an inventory."""
    entries: list[tuple[str, int]] = []
    for run in _runs(hosts):
        if len(run) < _SHORTEST_RANGE:
            entries += [(host, 1) for host in run]
        else:
            before, first, after = _parts(run[0])
            entries.append((f"{before}[{first}:{_parts(run[-1])[1]}]{after}", len(run)))
    more = sum(count for __, count in entries[limit:])
    return ", ".join(entry for entry, __ in entries[:limit]) + (f" and {more} more" if more else "")


def count(number: int, thing: str) -> str:
    return f"{number} {thing}{'' if number == 1 else 's'}"


def _runs(hosts: Sequence[str]) -> list[list[str]]:
    runs: list[list[str]] = []
    for host in sorted(hosts, key=_order):
        if runs and host == _successor(runs[-1][-1]):
            runs[-1].append(host)
        else:
            runs.append([host])
    return runs


def _parts(host: str) -> tuple[str, str, str]:
    """Split a name around its last number."""
    match = _NUMBERED.fullmatch(host)
    return (match[1], match[2], match[3]) if match else (host, "", "")


def _order(host: str) -> tuple[str, str, int]:
    before, number, after = _parts(host)
    return before, after, int(number or -1)


def _successor(host: str) -> str | None:
    before, number, after = _parts(host)
    return f"{before}{int(number) + 1:0{len(number)}}{after}" if number else None
