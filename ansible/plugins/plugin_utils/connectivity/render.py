"""Writes the connectivity report for a terminal, or as Markdown. Text from a host can steer neither."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..names import count, names
from ..text import cell, line, literal
from .model import Finding, Pair
from .report import Report

_LARGEST_GRID = 12
_LEGEND = {
    "none": "nothing answers",
    "ports": "a flow is blocked",
    "tunnel": "pod traffic is lost",
    "mtu": "large packets are lost",
    "?": "not tested",
}


def verdict(report: Report) -> str:
    severities = [finding["severity"] for finding in report["findings"]]
    tested = f"{count(report['pairs'], 'pair')} tested"
    counts = [count(severities.count(kind), kind) for kind in ("error", "warning") if kind in severities]
    if not report["ok"]:
        return f"The network between the nodes is not ready: {', '.join([*counts, tested])}."
    if not report["pairs"]:
        return "Nothing was tested between the nodes."
    if "info" in severities:
        return f"The network between the nodes works, as far as it could be tested: {', '.join([*counts, tested])}."
    return f"The network between the nodes works: {', '.join([*counts, tested])}."


def text(report: Report, hosts: Sequence[str], marks: Mapping[Pair, str]) -> str:
    lines = ["", verdict(report)]
    for finding in report["findings"]:
        lines += ["", line(_title(finding)), f"  {line(finding['message'])}", f"  Fix: {line(finding['fix'])}"]
    if report["path_mtu"]:
        lines += ["", _mtu(report)]
    if rows := [list(map(line, row)) for row in _grid(hosts, marks)]:
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines += ["", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows), *_legend(rows)]
    return "\n".join([*lines, ""])


def markdown(report: Report, hosts: Sequence[str], marks: Mapping[Pair, str]) -> str:
    lines = ["# kube_netprep connectivity test", "", verdict(report)]
    if report["path_mtu"]:
        lines += ["", _mtu(report)]
    for finding in report["findings"]:
        lines += ["", f"## {literal(_title(finding))}", ""]
        lines += [f"- {literal(finding['message'])}", f"- Fix: {literal(finding['fix'])}"]
    if rows := _grid(hosts, marks):
        table = [list(map(cell, rows[0])), ["---"] * len(rows[0]), *(list(map(cell, row)) for row in rows[1:])]
        lines += ["", "## Who reaches whom", "", *(f"| {' | '.join(row)} |" for row in table), *_legend(rows)]
    return "\n".join([*lines, ""])


def _title(finding: Finding) -> str:
    return f"{finding['severity']} {finding['code']}" + (f": {names(finding['hosts'])}" if finding["hosts"] else "")


def _mtu(report: Report) -> str:
    advice = f" Give the network plugin an MTU of {report['pod_mtu']}." if report["pod_mtu"] else ""
    return f"The path MTU is {report['path_mtu']}.{advice}"


def _grid(hosts: Sequence[str], marks: Mapping[Pair, str]) -> list[list[str]]:
    if not marks or len(hosts) > _LARGEST_GRID:
        return []
    rows = [[sender, *("-" if to == sender else marks.get((sender, to), "?") for to in hosts)] for sender in hosts]
    return [["from / to", *hosts], *rows]


def _legend(rows: Sequence[Sequence[str]]) -> list[str]:
    used = {mark for row in rows[1:] for mark in row[1:]}
    legend = "; ".join(f"{mark}: {meaning}" for mark, meaning in _LEGEND.items() if mark in used)
    return ["", legend] if legend else []
