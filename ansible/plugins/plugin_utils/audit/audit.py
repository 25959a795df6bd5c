"""Sums up the hosts' check-mode results as one report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from .. import findings
from ..findings import Finding
from ..names import group
from ..role import cluster
from ..values import Result
from . import answers

STATUSES = ("ready", "drifted", "blocked", "unreachable", "waived")
SEVERITIES = ("error", "warning", "info")


class Host(TypedDict):
    status: str
    # False when the host has no record of a run, and None when it was not examined.
    prepared: bool | None
    distribution: str
    kernel: str
    running_mode: str
    proxy_mode: str
    viable_modes: list[str]
    judged: dict[str, Any]
    pending: list[dict[str, str | None]]
    warnings: int
    findings: list[Finding]
    checks: list[dict[str, str]]
    # The module's sentence on what it did not test.
    untested: str


class Cause(TypedDict):
    """Findings with the same code, severity and subject. Their wording can differ from host to host."""

    code: str
    severity: str
    subject: str
    hosts: list[str]
    wordings: list[dict[str, Any]]


class Report(TypedDict):
    totals: dict[str, int]
    hosts: dict[str, Host]
    left_out: list[str]
    findings: list[Cause]
    auto: answers.Answer
    nftables: answers.Answer


def examine(result: Result, asked: str, in_nftables: Result | None = None) -> Result:
    """Keep what the report needs of a result, since the controller holds one for every host."""
    sighting = cluster.sight(result, asked)
    if "error" in sighting:
        return _unseen("blocked", "not_examined", sighting["error"], "mend what the message names.")
    status = "ready" if result["ready"] else "drifted" if result["actions"] else "waived"
    judged = {"assumed": [], **result.get("judged", {}), "mode": result["proxy_mode"]}
    if asked == "auto" and result["proxy_mode"] != cluster.NO_PROXY:
        judged["assumed"] = [*judged["assumed"], "mode"]
    host: Host = {
        "status": "blocked" if result["failed"] or findings.obstacles(result) else status,
        "prepared": bool(sighting["prepared"]),
        "distribution": result["host"]["distribution"],
        "kernel": result["host"]["kernel"],
        "running_mode": sighting["running"],
        "proxy_mode": result["proxy_mode"],
        "viable_modes": [mode for mode in cluster.MODES if mode not in sighting["obstacles"]],
        "judged": judged,
        "pending": [_pending(action) for action in result["actions"]],
        "warnings": sum(finding["severity"] == "warning" for finding in result["findings"]),
        "findings": result["findings"],
        "checks": result["checks"],
        "untested": result["untested"],
    }
    return {"host": host, "sighting": sighting, "move": answers.move(result, in_nftables or result)}


def report(registered: Mapping[str, Result], left_out: Sequence[str] = ()) -> Report:
    """Build the report from what the examining task registered, and the cluster's hosts that it did not run on."""
    examined = {name: _examined(task) for name, task in registered.items() if not task.get("outside")}
    hosts: dict[str, Host] = {name: entry["host"] for name, entry in examined.items()}
    nodes = {name: entry["sighting"] for name, entry in examined.items() if not entry.get("etcd_only")}
    seen = {name: sighting for name, sighting in nodes.items() if "error" not in sighting}
    unseen = [name for name in nodes if name not in seen] + list(left_out)
    hosts.update(_judged_together(hosts, seen))
    alone = {name: sighting.copy() for name, sighting in seen.items()}
    for name, sighting in alone.items():
        sighting["picks"] = examined[name].get("picks_alone", sighting["picks"])
    statuses = [host["status"] for host in hosts.values()]
    return {
        "totals": {
            "hosts": len(hosts),
            **{status: statuses.count(status) for status in STATUSES},
            "never_prepared": sum(host["prepared"] is False for host in hosts.values()),
            "warnings": sum(host["warnings"] for host in hosts.values()),
        },
        "hosts": hosts,
        "left_out": list(left_out),
        "findings": _causes(hosts),
        "auto": answers.auto(alone, unseen),
        "nftables": answers.nftables(seen, {name: examined[name]["move"] for name in seen}, unseen),
    }


def failing(report: Report) -> list[str]:
    return [name for name, host in report["hosts"].items() if host["status"] not in ("ready", "waived")]


def _pending(action: Result) -> dict[str, str | None]:
    change = "add" if action["before"] is None else "remove" if action["after"] is None else "update"
    # Only a sysctl keeps its values. The content of a file would make the report of a large fleet huge.
    values = {key: action[key] for key in ("before", "after")} if action["kind"] == "sysctl" else {}
    return {"kind": action["kind"], "name": action["name"], "change": change, **values}


def _judged_together(hosts: Mapping[str, Host], seen: Mapping[str, cluster.Sighting]) -> dict[str, Host]:
    """Return the hosts under auto that the role would refuse, or give another mode than they picked alone."""
    under_auto = {n: hosts[n] for n, s in seen.items() if s["asked"] == "auto" and s["picks"] in cluster.MODES}
    try:
        mode, reason = cluster.decide(seen)
    except cluster.NoCommonModeError as error:
        message = f"{error.lines[0]} {'; '.join(error.lines[1:])}"
        refusal = findings.of_audit("no_common_mode", "error", "cluster", message, error.fix)
        return {n: {**h, "status": "blocked", "findings": [*h["findings"], refusal]} for n, h in under_auto.items()}
    message = f"auto would prepare this host for {mode}. {reason}"
    note = findings.of_audit("cluster_mode", "warning", mode, message, "run the playbook kube_netprep.node.prepare.")
    return {
        name: {
            **host,
            "status": "blocked" if host["status"] == "blocked" else "drifted",
            "warnings": host["warnings"] + 1,
            "findings": [*host["findings"], note],
        }
        for name, host in under_auto.items()
        if host["proxy_mode"] != mode
    }


def _examined(task: Result) -> Result:
    if "sighting" in task:
        return task
    if task.get("unreachable"):
        return _unseen("unreachable", "unreachable", task["msg"], "restore the connection, or leave the host out.")
    return examine(task, "")


def _unseen(status: str, code: str, message: str, fix: str) -> Result:
    finding = findings.of_audit(code, "error", "host", str(message).strip(), fix)
    host: Host = {
        "status": status,
        "prepared": None,
        "distribution": "",
        "kernel": "",
        "running_mode": "",
        "proxy_mode": "",
        "viable_modes": [],
        "judged": {},
        "pending": [],
        "warnings": 0,
        "findings": [finding],
        "checks": [{"name": "host", "outcome": "untested", "reason": finding["message"]}],
        "untested": "Nothing was tested.",
    }
    return {"host": host, "sighting": {"error": finding["message"]}}


def _causes(hosts: Mapping[str, Host]) -> list[Cause]:
    wordings: dict[tuple[int, str, str], list[tuple[tuple[str, str], str]]] = {}
    for name, host in hosts.items():
        for finding in host["findings"]:
            key = (SEVERITIES.index(finding["severity"]), finding["code"], finding["subject"])
            wordings.setdefault(key, []).append(((finding["message"], finding["fix"]), name))
    return [
        {
            "code": code,
            "severity": SEVERITIES[severity],
            "subject": subject,
            "hosts": list(dict.fromkeys(name for __, name in pairs)),
            "wordings": [{"message": m, "fix": fix, "hosts": on} for (m, fix), on in group(pairs).items()],
        }
        for (severity, code, subject), pairs in sorted(wordings.items())
    ]
