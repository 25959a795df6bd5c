"""Reads from kubespray's variables which interface the network plugin is told to use."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..values import Options, Variables, if_known, stacks, word
from . import catalog

# The value of tunnel_interface for a plugin that takes the node's address.
NODE_ADDRESS = "node_address"
# Pattern or not, this matches the interface of that name. The dot of a VLAN may be escaped.
_PLAIN = re.compile(r"\^?([A-Za-z][\w-]*(?:\\*\.[0-9]+)?)\$?")
_METHODS = {"first-found": "", "kubernetes-internal-ip": NODE_ADDRESS, "can-reach=$(NODEIP)": NODE_ADDRESS}


class Choice(NamedTuple):
    # It is empty when the plugin chooses by itself, and None when only the plugin can tell what the variable means.
    interface: str | None
    variable: str = ""


def choice(variables: Variables, options: Options, *, with_defaults: bool) -> Choice:
    """Return what the first variable that speaks says. With dual stack, that is the one for IPv4."""
    plugin = word(options.get("kube_network_plugin"))
    for variable in catalog.variables(plugin, "interface", "interface_pattern", "address_method"):
        if variable.stack not in (0, *stacks(options)[:1]):
            continue
        if variable.name not in iter(variables):
            if with_defaults and variable.default:
                return Choice(_METHODS[variable.default], variable.name)
            continue
        # These are often made from facts, which our playbooks do not gather.
        said = if_known(variables, variable.name)
        return Choice(_interface(variable.gives, str(said or "").strip(), variables), variable.name)
    return Choice("")


def _interface(gives: str, said: str, variables: Variables) -> str | None:
    if said in _METHODS:
        return _METHODS[said]
    if gives == "address_method":
        method, __, said = said.partition("=")
        if method != "interface":
            return None
    elif gives == "interface" and said and said == word(if_known(variables, "ip")):
        return NODE_ADDRESS
    plain = _PLAIN.fullmatch(said)
    return plain[1].replace("\\", "") if plain else None
