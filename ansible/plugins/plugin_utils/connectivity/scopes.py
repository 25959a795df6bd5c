"""Sums up many failing pairs as the few hosts that explain them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ..names import names
from .model import Pair

# The ends of a pair at which a host is to blame for it.
_WORDINGS = {
    (1,): "from every other node to {}",
    (0,): "from {} to every other node",
    (0, 1): "between {} and every other node",
}


class Scope(NamedTuple):
    hosts: tuple[str, ...]
    # Such as "from node1 to every other node".
    words: str


def explain(failed: set[Pair], tested: set[Pair]) -> Iterator[tuple[Scope, set[Pair]]]:
    """Blame the hosts with which every test failed, and then both ends of what is left."""
    everyone = {host for pair in tested for host in pair}
    hopeless = [_always_failing(failed, tested, end) for end in (0, 1)]
    left = set(failed)
    while left:
        options = []
        for ends, wording in _WORDINGS.items():
            suspects = set.intersection(*(hopeless[end] for end in ends))
            covered = {pair for pair in left if any(pair[end] in suspects for end in ends)}
            options.append((covered, suspects & {pair[end] for pair in covered for end in ends}, wording))
        covered, hosts, wording = max(options, key=lambda option: (len(option[0]), -len(option[1])))
        if not covered:
            break
        words = "between all nodes" if hosts == everyone else wording.format(names(list(hosts)))
        yield Scope(tuple(sorted(hosts)), words), covered
        left -= covered
    for pairs in _connected(left):
        yield Scope(tuple(sorted({host for pair in pairs for host in pair})), _between(pairs)), pairs


def _always_failing(failed: set[Pair], tested: set[Pair], end: int) -> set[str]:
    """Return the hosts at this end whose tests all failed. One test alone says no more of one end than the other."""
    tests = Counter(pair[end] for pair in tested)
    return {host for host, count in Counter(pair[end] for pair in failed).items() if count == tests[host] > 1}


def _connected(pairs: set[Pair]) -> list[set[Pair]]:
    circles: dict[str, set[str]] = {}
    for sender, receiver in pairs:
        one, other = circles.setdefault(sender, {sender}), circles.setdefault(receiver, {receiver})
        if one is not other:
            small, large = sorted((one, other), key=len)
            large |= small
            circles.update(dict.fromkeys(small, large))
    parts: dict[int, set[Pair]] = {}
    for pair in sorted(pairs):
        parts.setdefault(id(circles[pair[0]]), set()).add(pair)
    return list(parts.values())


def _between(pairs: set[Pair]) -> str:
    senders, receivers = ({pair[end] for pair in pairs} for end in (0, 1))
    first = min(senders)
    far = {receiver for sender, receiver in pairs if sender == first}
    near = (senders | receivers) - far
    if all((receiver, sender) in pairs and (sender in far) != (receiver in far) for sender, receiver in pairs):
        words, complete = f"between {names(list(near))} and {names(list(far))}", 2 * len(near) * len(far)
    else:
        words = f"from {names(list(senders))} to {names(list(receivers))}"
        complete = len(senders) * len(receivers) - len(senders & receivers)
    return words if len(pairs) == complete else f"{words} ({len(pairs)} of these pairs)"
