"""What the role tells the module of an inventory beside the options. node.Inventory explains the keys."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterator
from typing import Any

from ansible.errors import AnsibleError

from .. import findings
from ..findings import Finding
from ..values import Options, Variables, word
from . import catalog, inventory, k3s, kubespray, rke2, tunnel_interface
from .layout import CLUSTER, Layout

KEY = "_kube_netprep_inventory"
_MODES = ("iptables", "ipvs", "nftables")
# Fixes name these options without the prefix, and ignoring one can open or shut a port against the operator's intent.
# Other bare names, such as force, may well be some other role's variables.
_GUARDED = (
    "additional_flows",
    "cluster_clients",
    "cluster_nodes",
    "manage_firewall",
    "manage_network_manager",
    "network_dataplane",
    "network_tunnels",
    "node_address_pinned",
)
_PREFIX = "kube_netprep_"


def about(
    host: str,
    variables: Variables,
    layout: Layout,
    variables_of: Callable[[str], Variables],
    options: Options,
    *,
    mode_was_chosen: bool = False,
) -> dict[str, Any]:
    """Return the notes for a host on which the module is to run with these options."""
    installer = inventory.installer_options(host, variables, layout, variables_of)
    modes = {"kube-proxy-arg": word(installer.get("kube_proxy_mode"))}
    # Under auto the variable is about to be replaced.
    if inventory.requested_mode(options) != "auto":
        modes["kube_proxy_mode"] = word(variables.get("kube_proxy_mode"))
    return {
        "findings": [
            *_missing_group(host, layout),
            *_missing_defaults(host, variables, layout, options, mode_was_chosen=mode_was_chosen),
            *_other_layout(host, variables, layout, options),
            *_unknown_tunnel_address(host, variables, layout, variables_of, options),
            *_nftables_on_rke2(options),
        ],
        "ignored": _ignored(host, variables, layout, options),
        "modes": {setting: mode for setting, mode in modes.items() if mode in _MODES},
        "kubespray": kubespray.installs(variables),
    }


def _ignored(host: str, variables: Variables, layout: Layout, options: Options) -> dict[str, str]:
    """Return the variables that lack our prefix or are misspelled, each with the option that nothing else gives."""
    names = set(variables)
    unknown = {name[len(_PREFIX) :] for name in names if name.startswith(_PREFIX)}.difference(catalog.ALL_OPTIONS)
    meant = {}
    for option in (option for option in _GUARDED if not word(options.get(option))):
        slips = [_PREFIX + slip for slip in difflib.get_close_matches(option, unknown, cutoff=0.85)]
        meant.update(dict.fromkeys(names.intersection([option, *slips]), option))
    if k3s.describes(host, variables, layout):
        meant.pop("manage_firewall", None)
    return {name: option for name, option in meant.items() if _has_value(variables, name)}


def _has_value(variables: Variables, name: str) -> bool:
    try:
        return bool(word(variables.get(name)))
    except AnsibleError:
        # A template that cannot be filled in was still meant to give a value.
        return True


def _missing_group(host: str, layout: Layout) -> Iterator[Finding]:
    if layout.lacks_cluster_group(host):
        yield findings.for_module(
            "cluster_group_missing",
            CLUSTER,
            "The inventory has kubespray's groups, but this host is not in k8s_cluster. "
            "Variables in group_vars/k8s_cluster were not read.",
            "import the playbook kube_netprep.node.groups before this play, or list the groups under "
            "[k8s_cluster:children].",
        )


def _missing_defaults(
    host: str, variables: Variables, layout: Layout, options: Options, *, mode_was_chosen: bool
) -> Iterator[Finding]:
    if kubespray.has_defaults(variables) or not kubespray.installs(variables) or layout.is_etcd_only(host):
        return
    assumed = [name for name in ("kube_proxy_mode", "kube_network_plugin") if not word(options.get(name))]
    if mode_was_chosen and not word(inventory.own_options(variables).get("kube_proxy_mode")):
        assumed.insert(0, "kube_proxy_mode")
    if assumed:
        yield findings.for_module(
            "inventory_not_read",
            "kubespray_defaults",
            f"This is an inventory for kubespray, and it does not set {' or '.join(assumed)}. kubespray's defaults "
            "are not loaded, so the host may be judged for another cluster than kubespray builds.",
            "set kube_netprep_kubespray to the directory of kubespray's checkout.",
        )


def _other_layout(host: str, variables: Variables, layout: Layout, options: Options) -> Iterator[Finding]:
    missing = [name for name in ("node_roles", "kube_network_plugin") if not word(options.get(name))]
    if missing and rke2.is_rancherfederal(host, variables, layout):
        yield findings.for_module(
            "inventory_not_read",
            "rke2_servers",
            "The inventory has the groups of rancherfederal/rke2-ansible, whose layout and rke2_config are not read. "
            "The host is judged for RKE2's defaults.",
            f"give the options {' and '.join(missing)}. Give kube_version, kube_proxy_mode, kube_pods_subnet and "
            "kube_service_addresses too where they are not RKE2's defaults.",
        )


def _unknown_tunnel_address(
    host: str, variables: Variables, layout: Layout, variables_of: Callable[[str], Variables], options: Options
) -> Iterator[Finding]:
    chosen = tunnel_interface.choice(variables, options, with_defaults=False)
    if chosen.interface is None and not word(options.get("tunnel_interface")):
        yield findings.for_module(
            "address_mismatch",
            chosen.variable,
            f"The role cannot tell which interface {chosen.variable} selects. "
            "The plugin may take another address than the one that is tested and admitted.",
            "name that interface in kube_netprep_tunnel_interface.",
        )
    if inventory.external_addresses(host, variables, layout, variables_of) == []:
        setting = catalog.K3S_KEYS["external"]
        yield findings.for_module(
            "address_mismatch",
            setting,
            f"{setting} is on, and the inventory gives this node no node-external-ip. "
            "The tunnel may take another address than the one that is tested and admitted.",
            "set node-external-ip for this node in the inventory.",
        )


def _nftables_on_rke2(options: Options) -> Iterator[Finding]:
    if word(options.get("kube_installer")) != "rke2" or inventory.requested_mode(options) != "nftables":
        return
    releases = ", ".join(f"1.{minor}.{patch}" for minor, patch in rke2.NFTABLES_SINCE.items())
    finding = findings.for_module(
        "mode_experimental",
        "nftables",
        f"RKE2 has nftables mode only from the releases {releases}, and calls it experimental.",
        "run one of those releases or a later one, and give its whole version; or use iptables mode.",
    )
    yield {**finding, "severity": "info"} if rke2.has_nftables_mode(options.get("kube_version")) else finding
