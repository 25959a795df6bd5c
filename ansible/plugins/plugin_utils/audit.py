"""Sums up the hosts' check-mode results as one report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from . import cluster
from .values import Result, failed_packet_test

STATUSES = ("ready", "drifted", "blocked", "unreachable", "waived")
_SEVERITIES = ("error", "warning", "info")


class Host(TypedDict):
    status: str
    distribution: str
    kernel: str
    running_mode: str
    proxy_mode: str
    viable_modes: list[str]
    pending: list[dict[str, str]]
    findings: list[dict[str, str]]


class Cause(TypedDict):
    """Findings with the same code, severity and subject. Their wording can differ from host to host."""

    code: str
    severity: str
    subject: str
    hosts: list[str]
    wordings: list[dict[str, Any]]


class Answer(TypedDict):
    answer: str
    reasons: list[str]


class Report(TypedDict):
    totals: dict[str, int]
    hosts: dict[str, Host]
    left_out: list[str]
    findings: list[Cause]
    auto: Answer
    nftables: Answer


def examine(result: Result, asked: str) -> Result:
    """Keep what the report needs of a result, since the controller holds one for every host."""
    sighting = cluster.sight(result, asked)
    if "error" in sighting:
        return _unseen("blocked", "module_failed", sighting["error"], "Mend what the message names.")
    status = "ready" if result["ready"] else "drifted" if result["actions"] else "waived"
    host: Host = {
        "status": "blocked" if result["failed"] or failed_packet_test(result) else status,
        "distribution": result["host"]["distribution"],
        "kernel": result["host"]["kernel"],
        "running_mode": sighting["running"],
        "proxy_mode": result["proxy_mode"],
        "viable_modes": [mode for mode in cluster.MODES if mode not in sighting["obstacles"]],
        "pending": [{"kind": action["kind"], "name": action["name"]} for action in result["actions"]],
        "findings": result["findings"],
    }
    return {"host": host, "sighting": sighting}


def report(registered: Mapping[str, Result], left_out: Sequence[str] = ()) -> Report:
    """Build the report from what the examining task registered, and the cluster's hosts that it did not run on."""
    examined = {name: _examined(task) for name, task in registered.items() if not task.get("skipped")}
    hosts: dict[str, Host] = {name: entry["host"] for name, entry in examined.items()}
    sightings: dict[str, cluster.Sighting] = {name: entry["sighting"] for name, entry in examined.items()}
    hosts.update(_judged_together(hosts, sightings))
    unseen = [name for name, sighting in sightings.items() if "error" in sighting] + list(left_out)
    doubts = [f"Not examined: {cluster.names(unseen)}."] if unseen else []
    statuses = [host["status"] for host in hosts.values()]
    return {
        "totals": {"hosts": len(hosts), **{status: statuses.count(status) for status in STATUSES}},
        "hosts": hosts,
        "left_out": list(left_out),
        "findings": _causes(hosts),
        "auto": _auto(sightings, doubts),
        "nftables": _nftables(sightings, doubts),
    }


def failing(report: Report) -> list[str]:
    return [name for name, host in report["hosts"].items() if host["status"] not in ("ready", "waived")]


def _judged_together(hosts: Mapping[str, Host], sightings: Mapping[str, cluster.Sighting]) -> dict[str, Host]:
    """Return the hosts under auto that the role would refuse, or give another mode than they picked alone."""
    seen = {name: sighting for name, sighting in sightings.items() if sighting.get("picks") in cluster.MODES}
    under_auto = {name: hosts[name] for name, sighting in seen.items() if sighting["asked"] == "auto"}
    try:
        mode, reason = cluster.decide(seen)
    except cluster.NoCommonModeError as error:
        refusal = _finding(
            "no_common_mode", "error", "cluster", f"{error.lines[0]} {'; '.join(error.lines[1:])}", error.fix
        )
        return {n: {**h, "status": "blocked", "findings": [*h["findings"], refusal]} for n, h in under_auto.items()}
    note = _finding(
        "cluster_mode", "warning", mode, f"auto would prepare this host for {mode}. {reason}", "Prepare it."
    )
    return {
        name: {
            **host,
            "status": "blocked" if host["status"] == "blocked" else "drifted",
            "findings": [*host["findings"], note],
        }
        for name, host in under_auto.items()
        if host["proxy_mode"] != mode
    }


def _finding(code: str, severity: str, subject: str, message: str, fix: str) -> dict[str, str]:
    return {"code": code, "severity": severity, "subject": subject, "message": message, "fix": fix}


def _examined(task: Result) -> Result:
    if "sighting" in task:
        return task
    if task.get("unreachable"):
        return _unseen("unreachable", "unreachable", task["msg"], "Restore the connection, or leave the host out.")
    return examine(task, "")


def _unseen(status: str, code: str, message: str, fix: str) -> Result:
    finding = _finding(code, "error", "host", str(message).strip(), fix)
    host: Host = {
        "status": status,
        "distribution": "",
        "kernel": "",
        "running_mode": "",
        "proxy_mode": "",
        "viable_modes": [],
        "pending": [],
        "findings": [finding],
    }
    return {"host": host, "sighting": {"error": finding["message"]}}


def _causes(hosts: Mapping[str, Host]) -> list[Cause]:
    wordings: dict[tuple[int, str, str], list[tuple[tuple[str, str], str]]] = {}
    for name, host in hosts.items():
        for finding in host["findings"]:
            key = (_SEVERITIES.index(finding["severity"]), finding["code"], finding["subject"])
            wordings.setdefault(key, []).append(((finding["message"], finding["fix"]), name))
    return [
        {
            "code": code,
            "severity": _SEVERITIES[severity],
            "subject": subject,
            "hosts": list(dict.fromkeys(name for _, name in pairs)),
            "wordings": [{"message": m, "fix": fix, "hosts": on} for (m, fix), on in cluster.group(pairs).items()],
        }
        for (severity, code, subject), pairs in sorted(wordings.items())
    ]


def _auto(sightings: Mapping[str, cluster.Sighting], doubts: list[str]) -> Answer:
    """Say what the role would choose under auto, so the modes that the inventory sets do not count."""
    seen: dict[str, cluster.Sighting] = {n: {**s, "asked": "auto"} for n, s in sightings.items() if "error" not in s}
    if not seen:
        return {"answer": "unknown", "reasons": ["No host could be examined."]}
    if all(sighting["picks"] == "none" for sighting in seen.values()):
        return {"answer": "none", "reasons": ["The cluster has no kube-proxy."]}
    try:
        decision = cluster.decide(seen)
    except cluster.NoCommonModeError as error:
        return {"answer": "refused", "reasons": error.lines}
    if doubts:
        return {"answer": "unknown", "reasons": [f"The examined hosts alone would get {decision.mode}.", *doubts]}
    return {"answer": decision.mode, "reasons": [decision.reason]}


def _nftables(sightings: Mapping[str, cluster.Sighting], doubts: list[str]) -> Answer:
    if lines := cluster.obstacles(sightings, "nftables"):
        return {"answer": "no", "reasons": lines + doubts}
    if doubts or not sightings:
        return {"answer": "unknown", "reasons": doubts}
    if all(sighting["running"] == "nftables" for sighting in sightings.values()):
        return {"answer": "yes", "reasons": ["Every host runs it already."]}
    return {"answer": "yes", "reasons": ["Every host can run it."]}
