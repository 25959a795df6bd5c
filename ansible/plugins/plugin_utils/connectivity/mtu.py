"""The findings about packet sizes, and the MTU to give the plugin."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ..names import group, names
from . import scopes
from .evidence import Evidence, Trial
from .model import Finding, Member, finding, listed, sentence, stacks

# Some plugins encrypt the packets of another tunnel, so the two overheads can add up.
_ENCRYPTING = ("wireguard", "ipsec")


def measure(evidence: Evidence) -> tuple[int | None, int | None]:
    """Return the largest packet that every tested path carries, and what that leaves for a pod."""
    measured = [trial for trial in evidence.trials if trial.outcome["path_mtu"]]
    nodes = _with_pods(evidence)
    overheads = {stack: _overhead(stack, evidence) for stack in evidence.stacks}
    pods = [t.outcome["path_mtu"] - overheads[t.stack] for t in measured if all(host in nodes for host in t.pair)]
    # Without its tunnel's overhead, the figure would be too large.
    knows_plugin = all(member["host"]["knows_plugin"] for member in nodes.values())
    return min((t.outcome["path_mtu"] for t in measured), default=None), min(pods) if pods and knows_plugin else None


def _with_pods(evidence: Evidence) -> dict[str, Member]:
    return {name: member for name, member in evidence.members.items() if member["host"]["runs_pods"] and stacks(member)}


def _overhead(stack: str, evidence: Evidence) -> int:
    largest = {False: 0, True: 0}
    for member in evidence.members.values():
        for tunnel in listed(member["host"], "tunnels"):
            if (tunnel["kind"], stack) == ("ipip", "IPv6"):
                continue
            encrypts = tunnel["kind"] in _ENCRYPTING
            largest[encrypts] = max(largest[encrypts], tunnel[f"overhead_{stack.lower()}"])
    return sum(largest.values())


def narrow(evidence: Evidence) -> list[Trial]:
    """Return the trials whose path carries less than both interfaces claim."""
    mtus = _interface_mtus(evidence)
    return [
        trial
        for trial in evidence.trials
        if 0 < trial.outcome["path_mtu"] < min(mtus[trial.pair[0], trial.stack], trial.target["mtu"])
    ]


def findings(evidence: Evidence) -> Iterator[Finding]:
    path_mtu, pod_mtu = measure(evidence)
    give = f"the plugin an MTU of {pod_mtu or 'the path MTU less the overhead of its tunnel'}"
    mtus, too_narrow = _interface_mtus(evidence), narrow(evidence)
    causes: dict[tuple[bool, scopes.Scope], list[Trial]] = defaultdict(list)
    for stack in sorted(evidence.stacks):
        tested = {trial.pair for trial in evidence.trials if trial.stack == stack and trial.outcome["path_mtu"]}
        for signalled in (False, True):
            failed = {t.pair: t for t in too_narrow if (t.stack, "signalled" in t.outcome) == (stack, signalled)}
            for scope, pairs in scopes.explain(set(failed), tested):
                causes[signalled, scope] += [failed[pair] for pair in pairs]

    for (signalled, scope), trials in causes.items():
        size = min(trial.outcome["path_mtu"] for trial in trials)
        claimed = max(min(mtus[trial.pair[0], trial.stack], trial.target["mtu"]) for trial in trials)
        where = scope.words + evidence.over(trial.stack for trial in trials)
        if signalled:
            message = f"The path {where} carries packets of {size} bytes, and says so. The interfaces claim {claimed}."
            yield finding("mtu_mismatch", scope.hosts, message, f"Give {give}.")
        else:
            yield finding(
                "mtu_black_hole",
                scope.hosts,
                f"Packets of more than {size} bytes vanish without an ICMP error {where}, although the interfaces "
                f"claim {claimed}. Small requests will work and large ones will hang.",
                f"Raise the MTU of the network between the hosts to {claimed}. Or lower that of the nodes' interfaces "
                f"to {path_mtu}, and give {give}.",
            )

    smallest = {host: min(mtus[host, key] for key in stacks(member)) for host, member in _with_pods(evidence).items()}
    # The most common first, and of two that are as common the larger.
    by_mtu = sorted(group((mtu, host) for host, mtu in smallest.items()).items(), key=lambda i: (-len(i[1]), -i[0]))
    if len(by_mtu) > 1:
        yield finding(
            "mtu_mismatch",
            (host for __, hosts in by_mtu[1:] for host in hosts),
            f"The interfaces have unequal MTUs: {sentence(f'{mtu} on {names(hosts)}' for mtu, hosts in by_mtu)}. "
            "A plugin that takes its MTU from each node's interface will lose large UDP packets.",
            f"Give every node the same MTU, or give {give}.",
        )


def _interface_mtus(evidence: Evidence) -> dict[tuple[str, str], int]:
    return {(n, key): s["nic"]["mtu"] for n, member in evidence.members.items() for key, s in stacks(member).items()}
