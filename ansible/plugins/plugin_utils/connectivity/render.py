"""Writes the connectivity report for a terminal, or as Markdown. Text from a host can steer neither."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..names import count, names
from ..text import cell, line, literal
from .model import Data, Pair

_LARGEST_GRID = 12
_LEGEND = {
    "none": "nothing answers",
    "ports": "a flow is blocked",
    "tunnel": "pod traffic is lost",
    "mtu": "large packets are lost",
    "?": "not tested",
}


def verdict(report: Data) -> str:
    severities = [finding["severity"] for finding in report["findings"]]
    tested = f"{count(report['pairs'], 'pair')} tested"
    counts = [count(severities.count(kind), kind) for kind in ("error", "warning") if kind in severities]
    if not report["ok"]:
        return f"The network between the nodes is not ready: {', '.join([*counts, tested])}."
    if not report["pairs"]:
        return "Nothing was tested between the nodes."
    if any(check["outcome"] == "failed" for check in report["checks"]):
        return f"The network between the nodes has only faults that are waived: {', '.join([*counts, tested])}."
    if report["untested"]:
        return f"The network between the nodes works, as far as it could be tested: {', '.join([*counts, tested])}."
    return f"The network between the nodes works: {', '.join([*counts, tested])}."


def text(report: Data, hosts: Sequence[str], marks: Mapping[Pair, str]) -> str:
    lines = ["", verdict(report), *findings_text(report)]
    if report["path_mtu"]:
        lines += ["", _mtu(report)]
    if rows := [list(map(line, row)) for row in _grid(hosts, marks)]:
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines += ["", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows), *_legend(rows)]
    return "\n".join([*lines, "", line(last_line(report)), ""])


def markdown(report: Data, hosts: Sequence[str], marks: Mapping[Pair, str]) -> str:
    lines = ["# kube_netprep connectivity test", "", verdict(report)]
    if report["path_mtu"]:
        lines += ["", _mtu(report)]
    lines += findings_markdown(report)
    if rows := _grid(hosts, marks):
        table = [list(map(cell, rows[0])), ["---"] * len(rows[0]), *(list(map(cell, row)) for row in rows[1:])]
        lines += ["", "## Who reaches whom", "", *(f"| {' | '.join(row)} |" for row in table), *_legend(rows)]
    return "\n".join([*lines, "", literal(last_line(report)), ""])


def last_line(report: Data) -> str:
    return str(report["untested"] or "Nothing was left untested.")


def findings_text(report: Data) -> list[str]:
    lines = []
    for finding in report["findings"]:
        # A fix may hold commands to paste, one to a line.
        fix, *commands = map(line, finding["fix"].split("\n"))
        lines += ["", line(_title(finding)), f"  {line(finding['message'])}", f"  Fix: {fix}"]
        lines += [f"    {command}" for command in commands]
    return lines


def findings_markdown(report: Data) -> list[str]:
    lines = []
    for finding in report["findings"]:
        lines += ["", f"## {literal(_title(finding))}", ""]
        lines += [f"- {literal(finding['message'])}", f"- Fix: {literal(finding['fix'])}"]
    return lines


def _title(finding: Data) -> str:
    return f"{finding['severity']} {finding['code']}" + (f": {names(finding['hosts'])}" if finding["hosts"] else "")


def _mtu(report: Data) -> str:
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
