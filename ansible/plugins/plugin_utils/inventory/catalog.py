"""What inventories call the settings of each network plugin. catalog/inventory.go explains the fields."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

from ..values import Options


class Variable(NamedTuple):
    name: str
    plugins: list[str]
    gives: str
    default: str = ""
    tunnel: str = ""
    stack: int = 0
    value: str = ""
    only_with: str = ""
    unless: str = ""


_TABLE = json.loads(Path(__file__).with_name("catalog.json").read_bytes())

ALL_OPTIONS: list[str] = _TABLE["all_options"]
# The longest list that the module takes.
MAX_ITEMS: int = _TABLE["max_items"]
# Variables of kubespray that are the option of the same name.
OPTIONS: list[str] = _TABLE["options"]
VARIABLES = [Variable(**row) for row in _TABLE["variables"]]
REPLACEMENTS: list[str] = _TABLE["replacements"]
BESIDE: dict[str, str] = _TABLE["beside"]
FOLLOW_PROXY: list[str] = _TABLE["follow_proxy"]
NODE_GROUPS: dict[str, str] = _TABLE["node_groups"]
PLUGINS: dict[str, str] = _TABLE["plugins"]
K3S_KEYS: dict[str, str] = _TABLE["k3s_keys"]
RKE2_OPTIONS: dict[str, Options] = _TABLE["rke2_options"]


def variables(plugin: str, *gives: str) -> list[Variable]:
    """Return the variables that give a plugin one of these things."""
    return [variable for variable in VARIABLES if plugin in variable.plugins and variable.gives in gives]
