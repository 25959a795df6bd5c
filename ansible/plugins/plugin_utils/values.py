"""Reads loosely typed Ansible values far enough to route them. The module is what validates them."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from ansible.errors import AnsibleActionFail, AnsibleError
from ansible.module_utils.parsing.convert_bool import boolean

Options = dict[str, Any]
Result = dict[str, Any]
Variables = Mapping[str, Any]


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


def is_list(value: object) -> bool:
    return isinstance(value, (list, tuple)) or word(value).startswith("[")


def items(value: object) -> list[Any]:
    """Return a list, or the parts of a comma-separated text. With -e name=[a,b], a list arrives as text too."""
    if isinstance(value, str) and is_list(value):
        with contextlib.suppress(yaml.YAMLError):
            value = parse_yaml(value)
    if isinstance(value, (list, tuple)):
        return list(value)
    return [part.strip() for part in str(value).split(",")] if word(value) else []


def parse_yaml(text: str) -> Any:
    # PyYAML's parser refuses Ansible's subclasses of str.
    return yaml.safe_load("".join(list(text)))


def if_known(variables: Variables, name: str) -> Any:
    """Return a variable, or None if its template needs something that is not there, such as a fact."""
    try:
        return variables.get(name)
    except AnsibleError:
        return None


def stacks(options: Options) -> list[int]:
    """Return the IP versions that the cluster uses."""
    return [4] * flag(options.get("ipv4_stack"), default=True) + [6] * flag(options.get("ipv6_stack"))


def tcp_from_nodes(port: str) -> Options:
    """Return an item of additional_flows."""
    return {"protocol": "tcp", "ports": port, "from": "nodes"}


def without(options: Options, name: str) -> Options:
    return {key: value for key, value in options.items() if key != name}


def resets(options: Options) -> bool:
    return word(options.get("state")) == "absent"


def write_file(name: str, content: str) -> None:
    """Write a file on the controller that a variable names."""
    path = Path(name).expanduser()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content, encoding="utf-8")
    except OSError as error:
        raise AnsibleActionFail(f"{name} cannot be written: {error}") from None
