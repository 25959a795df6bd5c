"""Writes an audit report for a terminal, or as Markdown. Text from a host can steer neither."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .audit import STATUSES, Answer, Cause, Report
from .cluster import names

_HEADINGS = ("Host", "Status", "Distribution", "Kernel", "Running", "Viable modes", "Pending")
_NO_MARKUP = re.compile(r"-|[0-9]+|[A-Za-z][A-Za-z0-9 ,']*\.?")


def text(report: Report) -> str:
    rows = [_HEADINGS, *(tuple(map(_line, row)) for row in _rows(report))]
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    for cause in report["findings"]:
        lines += ["", _line(_title(cause)), *(f"  {_line(detail)}" for detail in _details(cause))]
    for question, answer in _questions(report):
        lines += ["", f"{question} {answer['answer']}", *(f"  {_line(reason)}" for reason in answer["reasons"])]
    return "\n".join(["", *lines, "", summary(report), ""])


def markdown(report: Report) -> str:
    rows = [_HEADINGS, ("---",) * len(_HEADINGS), *(tuple(map(_cell, row)) for row in _rows(report))]
    lines = ["# kube_netprep audit", "", summary(report), "", *(f"| {' | '.join(row)} |" for row in rows)]
    for question, answer in _questions(report):
        lines += ["", f"## {question}", "", f"**{answer['answer']}**", ""]
        lines += [f"- {_literal(reason)}" for reason in answer["reasons"]]
    if report["findings"]:
        lines += ["", "## Findings"]
    for cause in report["findings"]:
        lines += ["", f"### {_literal(_title(cause))}", "", *(f"- {_literal(detail)}" for detail in _details(cause))]
    return "\n".join([*lines, ""])


def summary(report: Report) -> str:
    totals = report["totals"]
    counts = ", ".join(f"{totals[status]} {status}" for status in STATUSES if totals[status])
    return f"{totals['hosts']} {'host' if totals['hosts'] == 1 else 'hosts'}: {counts or 'nothing to audit'}."


def _rows(report: Report) -> Iterator[tuple[str, ...]]:
    for name, host in report["hosts"].items():
        pending = str(len(host["pending"])) if host["proxy_mode"] else ""
        viable = " ".join(host["viable_modes"])
        row = (name, host["status"], host["distribution"], host["kernel"], host["running_mode"], viable, pending)
        yield tuple(cell or "-" for cell in row)


def _questions(report: Report) -> list[tuple[str, Answer]]:
    return [
        ("Which mode would auto choose?", report["auto"]),
        ("Can this cluster move to nftables?", report["nftables"]),
    ]


def _title(cause: Cause) -> str:
    return f"{cause['severity']} {cause['code']}: {cause['subject']}"


def _details(cause: Cause) -> Iterator[str]:
    for wording in cause["wordings"]:
        yield f"On {names(wording['hosts'])}: {wording['message']}"
        yield f"Fix: {wording['fix']}"


def _line(words: str) -> str:
    """Flatten to one line without escape sequences or changes of writing direction."""
    return "".join(char if char.isprintable() else "?" for char in " ".join(words.split()))


def _literal(words: str) -> str:
    """Make a code span, the only Markdown in which renderers find no link, mention, emoji or HTML."""
    line = _line(words)
    if _NO_MARKUP.fullmatch(line):
        return line
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}"


def _cell(words: str) -> str:
    # A bar ends a cell even inside a code span, and renderers disagree on how to escape it.
    return _literal(words.replace("|", "\N{BROKEN BAR}"))
