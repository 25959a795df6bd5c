"""Reads loosely typed Ansible values far enough to route them. The module is what validates them."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.parsing.convert_bool import boolean

Options = dict[str, Any]
Result = dict[str, Any]


def word(value: object) -> str:
    """Return a choice as the module compares it. Unset is the empty string."""
    return "" if value is None else str(value).strip().lower()


def flag(value: object, *, default: bool = False) -> bool:
    return bool(boolean(word(value), strict=False)) if word(value) else default


def items(value: object) -> list[Any]:
    """Return a list, or the parts of a comma-separated text."""
    if isinstance(value, (list, tuple)):
        return list(value)
    return [part.strip() for part in str(value).split(",")] if word(value) else []


def resets(options: Options) -> bool:
    return word(options.get("state")) == "absent"
