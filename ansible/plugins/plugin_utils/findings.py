"""Makes the collection's own findings, and reads the module's."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .values import Options, Result, flag, items, word

Finding = dict[str, Any]

# The role gives these beside the module's. The module would refuse them in ignore_findings.
ROLE_CODES = (
    "cluster_group_missing",
    "mode_disagreement",
    "node_not_admitted",
    "peer_not_seen",
    "reserved_ports_dropped",
)


def new(code: str, severity: str, subject: str, message: str, fix: str) -> Finding:
    return {
        "code": code,
        "severity": severity,
        "subject": subject,
        "message": message,
        "fix": fix,
        "blocks": severity == "error",
    }


def without_role_codes(options: Options) -> Options:
    waived = items(options.get("ignore_findings"))
    others = [code for code in waived if word(code) not in ROLE_CODES]
    return options if others == waived else {**options, "ignore_findings": others}


def add(result: Result, warnings: Iterable[Finding], options: Options) -> None:
    """Put warnings of the role into the module's result, as the module would have."""
    waived = [word(code) for code in items(options.get("ignore_findings"))]
    for finding in warnings:
        if finding["code"] in waived:
            result["findings"].append({**finding, "severity": "info", "blocks": False})
            continue
        result["findings"].append(finding)
        result.setdefault("warnings", []).append(describe(finding))
        if finding["blocks"]:
            result["ready"] = False
            if not result["failed"]:
                result.update(msg=f"Not ready. {describe(finding)}", failed=flag(options.get("require_ready")))


def describe(finding: Finding) -> str:
    return f"{finding['code']}: {finding['message']} Fix: {finding['fix']}"


def obstacles(result: Result) -> list[Finding]:
    """Return the findings that keep the host from being ready, unless they are waived."""
    # Check mode only warns of a packet test that failed earlier, though a real run would repeat it.
    return [
        finding
        for finding in result.get("findings", [])
        if finding["severity"] == "error"
        or (finding["severity"] == "warning" and (finding.get("blocks") or finding["code"] == "verify_failed"))
    ]
