"""What the role tells the module of an inventory beside the options. node.Inventory explains the keys."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterator
from typing import Any

from ansible.errors import AnsibleError

from .. import findings
from ..findings import Finding
from ..values import Options, Variables, word
from . import catalog, inventory, k3s, kubespray
from .layout import CLUSTER, Layout

KEY = "_kube_netprep_inventory"
_MODES = ("iptables", "ipvs", "nftables")
# If one of these is lost in silence, a port is open or shut against the operator's intent.
_GUARDED = ("cluster_clients", "cluster_nodes", "manage_firewall")
_PREFIX = "kube_netprep_"


def about(
    host: str, variables: Variables, layout: Layout, variables_of: Callable[[str], Variables], options: Options
) -> dict[str, Any]:
    """Return the notes for a host on which the module is to run with these options."""
    installer = inventory.installer_options(host, variables, layout, variables_of)
    modes = {"kube-proxy-arg": word(installer.get("kube_proxy_mode"))}
    # Under auto the variable is about to be replaced.
    if inventory.requested_mode(options) != "auto":
        modes["kube_proxy_mode"] = word(variables.get("kube_proxy_mode"))
    return {
        "findings": list(_findings(host, layout)),
        "ignored": _ignored(host, variables, layout, options),
        "modes": {setting: mode for setting, mode in modes.items() if mode in _MODES},
        "kubespray": kubespray.installs(variables),
    }


def _ignored(host: str, variables: Variables, layout: Layout, options: Options) -> dict[str, str]:
    """Return the variables that lack our prefix or are misspelled, each with the option that nothing else gives."""
    missing = [option for option in _GUARDED if not word(options.get(option))]
    meant = {}
    for name in variables:
        if name in missing:
            meant[name] = name
        elif name.startswith(_PREFIX) and (rest := name[len(_PREFIX) :]) not in catalog.ALL_OPTIONS:
            meant.update((name, option) for option in difflib.get_close_matches(rest, missing, n=1, cutoff=0.85))
    if k3s.describes(host, variables, layout):
        meant.pop("manage_firewall", None)
    return {name: option for name, option in meant.items() if _has_value(variables, name)}


def _has_value(variables: Variables, name: str) -> bool:
    try:
        return bool(word(variables.get(name)))
    except AnsibleError:
        # A template that cannot be filled in was still meant to give a value.
        return True


def _findings(host: str, layout: Layout) -> Iterator[Finding]:
    if layout.lacks_cluster_group(host):
        yield findings.for_module(
            "cluster_group_missing",
            CLUSTER,
            "The inventory has kubespray's groups, but this host is not in k8s_cluster. "
            "Variables in group_vars/k8s_cluster were not read.",
            "import the playbook kube_netprep.node.groups before this play, or list the groups under "
            "[k8s_cluster:children].",
        )
