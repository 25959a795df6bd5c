"""Makes the collection's own findings, and reads the module's."""

from __future__ import annotations

from typing import Any

from .values import Result

Finding = dict[str, Any]


def for_module(code: str, subject: str, message: str, fix: str) -> Finding:
    """Return a finding to hand to the module, which knows the code's severity and applies the waivers."""
    return {"code": code, "subject": subject, "message": message, "fix": fix}


def of_audit(code: str, severity: str, subject: str, message: str, fix: str) -> Finding:
    """Return a finding about a host that gave no result, or about the results of all hosts together."""
    return {**for_module(code, subject, message, fix), "severity": severity, "blocks": severity == "error"}


def describe(finding: Finding) -> str:
    return f"{finding['code']}: {finding['message']} Fix: {finding['fix']}"


def obstacles(result: Result) -> list[Finding]:
    """Return the findings that, by the module's verdict, block and are not waived."""
    return [finding for finding in result.get("findings", []) if finding["blocks"] and finding["severity"] != "info"]
