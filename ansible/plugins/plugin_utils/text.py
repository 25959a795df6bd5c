"""Keeps text from a host from steering a terminal or a Markdown renderer."""

from __future__ import annotations

import re

_NO_MARKUP = re.compile(r"-|[0-9]+|[A-Za-z][A-Za-z0-9 ,'?]*\.?")


def line(words: str) -> str:
    """Flatten to one line without escape sequences or changes of writing direction."""
    return "".join(char if char.isprintable() else "?" for char in " ".join(words.split()))


def literal(words: str) -> str:
    """Make a code span, the only Markdown in which renderers find no link, mention, emoji or HTML."""
    flat = line(words)
    if _NO_MARKUP.fullmatch(flat):
        return flat
    fence = "`" * (1 + max(map(len, re.findall("`+", flat)), default=0))
    return f"{fence} {flat} {fence}"


def cell(words: str) -> str:
    # A bar ends a cell even inside a code span, and renderers disagree on how to escape it.
    return literal(words.replace("|", "\N{BROKEN BAR}"))
