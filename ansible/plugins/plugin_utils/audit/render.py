"""Writes an audit report for a terminal, or as Markdown."""

from __future__ import annotations

import sys

from ..text import cell, line, literal
from . import outline
from .audit import Report

_SCREEN = outline.Limits(names=1, rows_per_status=2, variants=2, changes=6)
_EVERYTHING = outline.Limits(*[sys.maxsize] * 4)


def text(report: Report) -> str:
    rows = [outline.HEADINGS, *(tuple(map(line, row)) for row in outline.rows(report, _SCREEN))]
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    for title, details in outline.sections(report, _SCREEN):
        lines += ["", line(title)]
        # A fix may hold commands to paste, one to a line.
        for first, *rest in (detail.split("\n") for detail in details):
            lines += [f"  {line(first)}", *(f"    {line(more)}" for more in rest)]
    return "\n".join(["", *lines, "", line(outline.last_line(report, _SCREEN)), ""])


def markdown(report: Report) -> str:
    headings = outline.HEADINGS
    rows = [headings, ("---",) * len(headings), *(tuple(map(cell, row)) for row in outline.rows(report, _EVERYTHING))]
    lines = ["# kube_netprep audit", "", outline.summary(report), "", *(f"| {' | '.join(row)} |" for row in rows)]
    for title, details in outline.sections(report, _EVERYTHING):
        lines += ["", f"## {literal(title)}", "", *(f"- {literal(detail)}" for detail in details)]
    return "\n".join([*lines, "", literal(outline.last_line(report, _EVERYTHING)), ""])
