"""Sums up the connectivity test as one report."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TypedDict

from ..names import group, names
from . import flows, mtu, pods
from .evidence import Evidence
from .model import SEVERITIES, Data, Finding, Pair, finding, listed, sentence


class Report(TypedDict):
    ok: bool
    pairs: int
    path_mtu: int | None
    pod_mtu: int | None
    findings: list[Finding]


def build(evidence: Evidence, known: Iterable[Finding]) -> tuple[Report, dict[Pair, str]]:
    """Return the report, and the mark of each pair that was tested. Some findings are known without any probe."""
    verdicts = pods.verdicts(evidence)
    findings = [
        *known,
        *flows.findings(evidence),
        *pods.findings(verdicts, evidence),
        *mtu.findings(evidence),
        *_inconclusive(evidence),
        *_gaps(evidence),
    ]
    findings.sort(key=lambda f: (list(SEVERITIES).index(f["code"]), f["hosts"], f["message"]))

    # A worse mark comes later, and replaces a better one.
    marks = {trial.pair: "ok" for trial in evidence.trials if trial.outcome["answered"]}
    marks.update((trial.pair, "mtu") for trial in mtu.narrow(evidence))
    marks.update((pair, "tunnel") for results in verdicts.values() for pair, failed in results.items() if failed)
    marks.update((trial.pair, "ports") for trial in evidence.trials if trial.losses)
    marks.update((trial.pair, "none") for trial in evidence.trials if trial.unreachable)

    ok = not any(f["severity"] == "error" for f in findings)
    if ok and not marks and len(evidence.members) > 1:
        ok, message = False, "No packet passed between any two hosts, so nothing is known of the network."
        fix = "Give the hosts node addresses of the same IP stack, and mend what the other findings name."
        findings.insert(0, finding("not_examined", evidence.members, message, fix))

    path_mtu, pod_mtu = mtu.measure(evidence)
    return {"ok": ok, "pairs": len(marks), "path_mtu": path_mtu, "pod_mtu": pod_mtu, "findings": findings}, marks


def absentees(errors: Mapping[str, Data]) -> Iterator[Finding]:
    """Report the hosts on which a visit failed. Their pairs are left out, so that their peers are not blamed."""
    if lost := [host for host, error in errors.items() if error["unreachable"]]:
        message = f"Ansible cannot reach {names(lost)}, so only the other hosts were tested. {errors[lost[0]]['msg']}"
        yield finding("unreachable", lost, message, "Restore the connection, or leave the host out with --limit.")
    for message, hosts in group((e["msg"], host) for host, e in errors.items() if not e["unreachable"]).items():
        fix = "Mend what the message names."
        if "responder" in message:
            fix = "Test again. If the play is slow, raise kube_netprep_connectivity_deadline."
        yield finding("not_examined", hosts, f"The test could not run on {names(hosts)}: {message}", fix)


def _inconclusive(evidence: Evidence) -> Iterator[Finding]:
    """A probe that failed on a starved host proves no block. But it may hide one, so the test must not pass."""
    if hosts := sorted(evidence.busy):
        message = f"Probes failed while {names(hosts)} had no CPU for them, so they may or may not be blocked."
        yield finding("not_examined", hosts, message, "Test again, or raise kube_netprep_connectivity_timeout.")


def _gaps(evidence: Evidence) -> Iterator[Finding]:
    gaps = [(host, gap) for host, member in evidence.members.items() for gap in listed(member["host"], "gaps")]
    for trial in evidence.trials:
        gaps += [(trial.pair[0], gap) for gap in listed(trial.outcome, "gaps")]
        if not trial.outcome["answered"] and not trial.losses:
            why = "no port could be probed there and a ping gets no answer"
            gaps.append((trial.pair[1], {"what": "anything", "why": why, "fix": "Allow ping between the nodes."}))

    whats: dict[tuple[str, str], dict[str, set[str]]] = {}
    for _, gap in gaps:
        stacks = whats.setdefault((gap["why"], gap["fix"]), {}).setdefault(gap["what"], set())
        stacks.update([gap["stack"]] if "stack" in gap else evidence.stacks)
    for (why, fix), repeated in group(((gap["why"], gap["fix"]), host) for host, gap in gaps).items():
        hosts = list(set(repeated))
        untested = sentence(what + evidence.over(stacks) for what, stacks in whats[why, fix].items())
        yield finding("not_tested", hosts, f"Not tested on {names(hosts)}: {untested}. The reason is that {why}.", fix)
