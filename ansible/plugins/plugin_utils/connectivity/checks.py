"""Lists what the connectivity test covered, with the outcome of each part."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from ..names import count
from . import mtu, pods
from .evidence import Evidence
from .model import Data, Finding, listed

ANSWER = "peers/answer"
_MTU, _POD_ADDRESSES = "path/mtu", "path/pod-addresses"


def of(
    evidence: Evidence, verdicts: pods.Verdicts, findings: Sequence[Finding], gaps: Iterable[Data]
) -> tuple[list[Data], dict[str, str]]:
    """Return the checks, and the topic of each untested one. A failure outweighs a gap, and a gap any passes."""
    results = Counter(_results(evidence, verdicts))
    known = {name: ("passed", f"{count(total, 'probe')} passed") for (name, __), total in results.items()}
    topics = {}

    def leave(name: str, topic: str, why: str) -> None:
        known[name], topics[name] = ("untested", why), topic

    for kind in {t["kind"] for member in evidence.members.values() for t in listed(member["host"], "tunnels")}:
        if f"tunnel/{kind}" not in known:
            leave(f"tunnel/{kind}", f"the inside of the {kind} tunnel", "no test interface carried a packet")
    for name, topic in ((ANSWER, "whether the hosts reach each other"), (_MTU, "the path MTU")):
        if name not in known:
            leave(name, topic, "no pair of hosts could be tested for it")
    for gap in gaps:
        leave(gap["check"], gap["what"], gap["why"])
    for (name, passed), total in results.items():
        if not passed:
            known[name] = ("failed", f"{total} of {count(total + results[name, True], 'probe')} failed")

    codes = {finding["code"] for finding in findings}
    if "duplicate_identity" in codes:
        known["hosts/unique"] = ("failed", "some hosts share an address or a name")
    elif evidence.members:
        known["hosts/unique"] = ("passed", "addresses, MAC addresses, UUIDs and names were compared")
    if "component_down" in codes:
        known["hosts/kubelet"] = ("failed", "its port does not answer on a node in use")
    return [{"name": name, "outcome": o, "reason": why} for name, (o, why) in sorted(known.items())], topics


def _results(evidence: Evidence, verdicts: pods.Verdicts) -> Iterator[tuple[str, bool]]:
    narrow = {(trial.pair, trial.stack) for trial in mtu.narrow(evidence)}
    for trial in evidence.trials:
        if trial.outcome["answered"] or trial.losses:
            yield ANSWER, not trial.unreachable
            lost = [loss.service for loss in trial.losses]
            yield from ((service["check"], service not in lost) for service in trial.services)
        if trial.outcome["path_mtu"]:
            yield _MTU, (trial.pair, trial.stack) not in narrow or "signalled" in trial.outcome
    for (kind, __), results in verdicts.items():
        name = _POD_ADDRESSES if kind == pods.ROUTED else f"tunnel/{kind}"
        yield from ((name, not failed) for failed in results.values())
