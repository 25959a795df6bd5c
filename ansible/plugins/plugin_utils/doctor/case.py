"""Turns the nodes' descriptions into the doctor's orders, and their reports into what the module is to diagnose."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ..connectivity import checks, flows, mtu, orders, pods, report, selection
from ..connectivity.evidence import Evidence
from ..connectivity.model import Data, Finding, Member, finding, listed

# About this many Services are compared in full on each node, which bounds the reports.
_MOST_SERVICES = 1000


def plan(members: Mapping[str, Member]) -> orders.Plan:
    """Add to the connectivity test's orders the pods to try, and the Services to look at again."""
    planned = orders.plan(members)
    lives = {name: member["host"]["live"] for name, member in members.items() if member["host"]["runs_pods"]}
    digests = [live["digest"] for live in lives.values()]
    differing = {b for b, sums in enumerate(zip(*filter(None, (d["sums"] for d in digests)))) if len(set(sums)) > 1}
    doubted = {bucket for digest in digests for bucket in listed(digest, "doubts")}
    buckets = [*sorted(doubted), *sorted(differing - doubted)]
    size = max((len(listed(digest, "sums")) for digest in digests), default=0)
    room = max(1, size * _MOST_SERVICES // max((1, *(digest["services"] for digest in digests))))
    if len(buckets) > room:
        message = f"The nodes differ in many Services. Only about {_MOST_SERVICES} of them were compared."
        planned.findings.append(finding("not_tested", [], message, "Mend what is found, and run the doctor again."))

    peers = selection.choose({name: selection.Node("", members[name]["is_server"]) for name in lives}).peers
    for name, chosen in peers.items():
        planned.orders[name]["live"] = {"peers": [lives[peer]["card"] for peer in chosen], "buckets": buckets[:room]}
    return planned


def of(evidence: Evidence, known: Sequence[Finding], request: Data) -> Data:
    """Return a live.Case. The module decides which of the connectivity test's findings harm the pods."""
    verdicts = pods.verdicts(evidence)
    findings = [*known, *flows.findings(evidence), *pods.findings(verdicts, evidence), *mtu.findings(evidence)]
    covered, topics = checks.of(evidence, verdicts, findings, [])
    # Real pods test what the connectivity test could not.
    covered = [check for check in covered if check["outcome"] != "untested"]
    if known:
        covered.append(report.SOME_HOSTS)
        topics[report.SOME_HOSTS["name"]] = "what the findings name as left out"
    return {
        "findings": findings,
        "checks": covered,
        "topics": topics,
        "waivers": report.waivers(evidence),
        "links": list(_links(evidence, verdicts)),
        "busy": [host for host, sent in evidence.reports.items() if sent["stalled"] > evidence.timeout / 2],
        "reports": [sent["live"] for sent in evidence.reports.values()],
        "request": request,
    }


def _links(evidence: Evidence, verdicts: pods.Verdicts) -> Iterator[Data]:
    def link(pair: tuple[str, str], code: str, *, of_pods: bool = True) -> Data:
        return {"from": pair[0], "to": pair[1], "code": code, "pods": of_pods}

    for trial in evidence.trials:
        if trial.unreachable:
            # A host whose own firewall takes everything from some peers, and a port from others, has one finding.
            yield from (link(trial.pair, code) for code in ("peer_unreachable", "flow_blocked"))
        else:
            yield from (link(trial.pair, "flow_blocked", of_pods=bool(loss.service["tunnel"])) for loss in trial.losses)
    for trial in mtu.narrow(evidence):
        yield link(trial.pair, "mtu_mismatch" if "signalled" in trial.outcome else "mtu_black_hole")
    for results in verdicts.values():
        yield from (link(pair, "tunnel_broken") for pair, failed in results.items() if failed)
