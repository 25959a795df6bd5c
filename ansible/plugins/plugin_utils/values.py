"""Reads loosely typed Ansible values far enough to route them. The module is what validates them."""

from __future__ import annotations

from typing import Any

from ansible.errors import AnsibleActionFail
from ansible.module_utils.parsing.convert_bool import boolean

Options = dict[str, Any]
Result = dict[str, Any]


def word(value: object) -> str:
    """Return a choice as the module compares it. Unset is the empty string."""
    return "" if value is None else str(value).strip().lower()


def flag(value: object, *, default: bool = False) -> bool:
    return bool(boolean(word(value), strict=False)) if word(value) else default


def switch(name: str, value: object) -> bool:
    """Return a boolean that the module never sees, and so cannot refuse."""
    try:
        return bool(boolean(word(value) or False))
    except TypeError:
        raise AnsibleActionFail(f"value of {name} must be a boolean, got: {value}") from None


def items(value: object) -> list[Any]:
    """Return a list, or the parts of a comma-separated text."""
    if isinstance(value, (list, tuple)):
        return list(value)
    return [part.strip() for part in str(value).split(",")] if word(value) else []


def failed_packet_test(result: Result) -> bool:
    """Check mode only warns of a packet test that failed earlier, though a real run would repeat it."""
    return any(f["code"] == "verify_failed" and f["severity"] != "info" for f in result.get("findings", []))


def resets(options: Options) -> bool:
    return word(options.get("state")) == "absent"
