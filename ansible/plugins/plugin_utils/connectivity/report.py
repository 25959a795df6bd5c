"""Sums up the connectivity test as one report."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TypedDict

from ..names import group, names
from . import checks, flows, mtu, pods
from .evidence import Evidence
from .model import CODES, Data, Finding, Pair, finding, listed, sentence

SOME_HOSTS = {"name": "hosts/all", "outcome": "untested", "reason": "the findings name what was left out"}


class Draft(TypedDict):
    """What the module is to judge. verdict.Draft describes it."""

    findings: list[Finding]
    checks: list[Data]
    topics: dict[str, str]
    in_use: bool
    waivers: dict[str, list[str]]


def draft(evidence: Evidence, known: Sequence[Finding]) -> tuple[Draft, dict[Pair, str]]:
    """Return the draft, and the mark of each pair that was tested. Some findings are known without any probe."""
    verdicts = pods.verdicts(evidence)
    findings = [
        *known,
        *_silent_kubelets(evidence),
        *flows.findings(evidence),
        *pods.findings(verdicts, evidence),
        *mtu.findings(evidence),
        *_inconclusive(evidence),
        *_gaps(evidence),
    ]
    findings.sort(key=lambda f: (CODES.index(f["code"]), f["hosts"], f["message"]))

    # A worse mark comes later, and replaces a better one.
    marks = {trial.pair: "ok" for trial in evidence.trials if trial.outcome["answered"]}
    marks.update((trial.pair, "mtu") for trial in mtu.narrow(evidence))
    marks.update((pair, "tunnel") for results in verdicts.values() for pair, failed in results.items() if failed)
    marks.update((trial.pair, "ports") for trial in evidence.trials if trial.losses)
    marks.update((trial.pair, "none") for trial in evidence.trials if trial.unreachable)

    if not marks and len(evidence.members) > 1 and all(f["code"] == "not_tested" for f in findings):
        message = "No packet passed between any two hosts, so nothing is known of the network."
        fix = "Give the hosts node addresses of the same IP stack, and mend what the other findings name."
        findings.insert(0, finding("not_examined", evidence.members, message, fix))

    covered, topics = checks.of(evidence, verdicts, findings, [gap for __, gap in _all_gaps(evidence)])
    if known or evidence.busy:
        covered.append(SOME_HOSTS)
        topics[SOME_HOSTS["name"]] = "some hosts or pairs of hosts"
    return {
        "findings": findings,
        "checks": covered,
        "topics": topics,
        "in_use": any(member["host"]["in_use"] for member in evidence.members.values()),
        "waivers": waivers(evidence),
    }, marks


def waivers(evidence: Evidence) -> dict[str, list[str]]:
    return {name: member["host"]["waived"] for name, member in evidence.members.items() if member["host"]["waived"]}


def _silent_kubelets(evidence: Evidence) -> Iterator[Finding]:
    if hosts := [name for name, member in evidence.members.items() if member["host"]["kubelet_down"]]:
        message = f"kubelet does not answer on {names(hosts)}: Kubernetes runs there, but nothing listens on 10250/tcp."
        yield finding("component_down", hosts, message, "Start kubelet, or the k3s or RKE2 service, and read its log.")


def absentees(errors: Mapping[str, Data], prefix: str) -> Iterator[Finding]:
    """Report the hosts on which a visit failed. Their pairs are left out, so that their peers are not blamed.

    The prefix begins the names of the test's variables.
    """
    if lost := [host for host, error in errors.items() if error["unreachable"]]:
        message = f"Ansible cannot reach {names(lost)}, so only the other hosts were tested. {errors[lost[0]]['msg']}"
        yield finding("unreachable", lost, message, "Restore the connection, or leave the host out with --limit.")
    failed = (((e["msg"], e["gone"]), host) for host, e in errors.items() if not e["unreachable"])
    for (message, gone), hosts in group(failed).items():
        fix = f"Test again. If the play is slow, raise {prefix}_deadline." if gone else "Mend what the message names."
        yield finding("not_examined", hosts, f"The test could not run on {names(hosts)}: {message}", fix)


def _inconclusive(evidence: Evidence) -> Iterator[Finding]:
    """A probe that failed on a starved host proves no block. But it may hide one, so the test must not pass."""
    if hosts := sorted(evidence.busy):
        message = f"Probes failed while {names(hosts)} had no CPU for them, so they may or may not be blocked."
        yield finding("not_examined", hosts, message, "Test again, or raise kube_netprep_connectivity_timeout.")


def _all_gaps(evidence: Evidence) -> list[tuple[str, Data]]:
    gaps = [(host, gap) for host, member in evidence.members.items() for gap in listed(member["host"], "gaps")]
    for trial in evidence.trials:
        gaps += [(gap.get("host", trial.pair[0]), gap) for gap in listed(trial.outcome, "gaps")]
        if not trial.outcome["answered"] and not trial.losses:
            why = "no port could be probed there and a ping gets no answer"
            gap = {"check": checks.ANSWER, "what": "anything", "why": why, "fix": "Allow ping between the nodes."}
            gaps.append((trial.pair[1], gap))
    return gaps


def _gaps(evidence: Evidence) -> Iterator[Finding]:
    gaps = _all_gaps(evidence)
    whats: dict[tuple[str, str], dict[str, set[str]]] = {}
    for __, gap in gaps:
        stacks = whats.setdefault((gap["why"], gap["fix"]), {}).setdefault(gap["what"], set())
        stacks.update([gap["stack"]] if "stack" in gap else evidence.stacks)
    for (why, fix), repeated in group(((gap["why"], gap["fix"]), host) for host, gap in gaps).items():
        hosts = list(set(repeated))
        untested = sentence(what + evidence.over(stacks) for what, stacks in whats[why, fix].items())
        yield finding("not_tested", hosts, f"Not tested on {names(hosts)}: {untested}. The reason is that {why}.", fix)
