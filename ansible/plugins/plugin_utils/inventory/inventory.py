"""Turns what an inventory says of a host into the module's options."""

from __future__ import annotations

import ipaddress
from collections.abc import Callable, Mapping
from types import ModuleType

from ansible.errors import AnsibleActionFail

from ..values import Options, Variables, flag, if_known, is_list, items, stacks, word
from . import catalog, k3s, kubespray, rke2
from .layout import Layout

_INSTALLERS = {"k3s": k3s, "rke2": rke2}
_VARIABLES = {f"kube_netprep_{option}": option for option in catalog.ALL_OPTIONS}


def module_options(
    host: str, variables: Variables, layout: Layout, variables_of: Callable[[str], Variables], mode: str = ""
) -> Options:
    """Return the options for a host with these templated variables. A mode, if given, is the cluster's.

    Our own variables beat kubespray's, and those beat what the inventory of k3s or RKE2 says. No default is filled in,
    since on a node in use an option that is not given keeps its recorded value.
    """
    overrides = own_options(variables)
    if mode:
        overrides["kube_proxy_mode"] = mode
    options = installer_options(host, variables, layout, variables_of)
    if "node_roles" not in options and (roles := layout.roles(host)):
        options["node_roles"] = roles

    base = {"kube_network_plugin": catalog.PLUGINS.get(options.get("kube_installer", "")), **options}
    named = kubespray.options(variables, base, overrides, runs_kube_vip=layout.may_be_control_plane(host))
    plugin = word({**named, **overrides}.get("kube_network_plugin"))
    if plugin and plugin != options.get("kube_network_plugin"):
        options.pop("network_tunnels", None)
    options.update({name: value for name, value in named.items() if word(value) or name not in options})

    if "node_address" not in options and (own := addresses(variables, "ip", {**options, **overrides})):
        options["node_address"] = own
    if (address := items(overrides.get("node_address"))) and address != options.get("node_address"):
        # The installer does not know of this address.
        options.pop("node_address_pinned", None)
    chosen = {**options, **overrides}
    needed = [*options.get("additional_flows", []), *kubespray.flows(variables, chosen)]
    if needed and not layout.is_etcd_only(host):
        given = overrides.get("additional_flows")
        # The module reads each item in whichever form it was written.
        chosen["additional_flows"] = needed + (items(given) if is_list(given) else [given] if word(given) else [])
    return chosen


def node_addresses(
    host: str, variables: Variables, layout: Layout, variables_of: Callable[[str], Variables]
) -> list[str]:
    """Return a host's own addresses, if the inventory has one for each IP stack.

    It is called for every host, and some of kubespray's defaults are slow to render, so it reads only what it must.
    """
    options = installer_options(host, variables, layout, variables_of)
    options.update(kubespray.stack_options(variables))
    options.update(own_options(variables))
    given = items(options.get("node_address")) or addresses(variables, "ip", options)
    found = [ipaddress.ip_address(word(address)) for address in given]
    return [str(address) for address in found] if {a.version for a in found}.issuperset(stacks(options)) else []


def installer_options(
    host: str, variables: Variables, layout: Layout, variables_of: Callable[[str], Variables]
) -> Options:
    """Return what the inventory says in the words of k3s or RKE2, which is nothing for any other."""
    reader = _reader(host, variables, layout)
    return dict(reader.options(reader.read(host, variables, layout, variables_of), variables)) if reader else {}


def external_addresses(
    host: str, variables: Variables, layout: Layout, variables_of: Callable[[str], Variables]
) -> list[str] | None:
    """Return the addresses outside NAT at which k3s's tunnel reaches the host, or None if it uses none."""
    if _reader(host, variables, layout) is not k3s:
        return None
    return k3s.external_addresses(k3s.read(host, variables, layout, variables_of))


def etcd_clients(
    host: str, variables: Variables, layout: Layout, variables_of: Callable[[str], Variables]
) -> list[str]:
    """Return the hosts that need etcd. There are none when the groups do not say."""
    if not layout.control_plane:
        reader = _reader(host, variables, layout)
        return list(reader.read(host, variables, layout, variables_of).servers) if reader else []
    # A host that runs only etcd lacks the variables of k8s_cluster.
    if kubespray.keeps_data_in_etcd(variables_of(layout.control_plane[0])):
        return layout.cluster_of(host) or []
    return list(dict.fromkeys([*layout.control_plane, *layout.members(["etcd"])]))


def _reader(host: str, variables: Variables, layout: Layout) -> ModuleType | None:
    if given := word(own_options(variables).get("kube_installer")):
        return _INSTALLERS.get(given)
    return next((reader for reader in _INSTALLERS.values() if reader.describes(host, variables, layout)), None)


def own_options(variables: Variables) -> Options:
    """Return kube_netprep_options, with each variable kube_netprep_<option> that has a value laid over it."""
    options = variables.get("kube_netprep_options") or {}
    if not isinstance(options, Mapping):
        raise AnsibleActionFail("kube_netprep_options must be a mapping.")
    return {**options, **{option: variables[name] for name, option in _VARIABLES.items() if word(variables.get(name))}}


def addresses(variables: Variables, name: str, options: Options) -> list[str]:
    """Return the addresses in a variable such as ip and its twin ip6, for the IP stacks that are on.

    An inventory may use so plain a name for something else, or fill it from facts that were not gathered.
    That is an error only when a firewall is to be opened for the address.
    """
    needed = flag(options.get("manage_firewall"))
    found = []
    for variable in (name if version == 4 else f"{name}6" for version in stacks(options)):
        value = word(variables.get(variable) if needed else if_known(variables, variable))
        try:
            found += [str(ipaddress.ip_address(value))] if value else []
        except ValueError:
            if needed:
                raise AnsibleActionFail(f"value of {variable} must be an IP address, got: {value}") from None
    return found


def requested_mode(options: Options) -> str:
    """Return a mode of kube-proxy, or auto. Whether there is a kube-proxy at all is for the module to say."""
    return word(options.get("kube_proxy_mode")) or default_mode(options) or "auto"


def default_mode(options: Options) -> str:
    """Return the mode that k3s or RKE2 will start because no mode is set. No choice of the role reaches them."""
    unset = word(options.get("kube_installer")) in _INSTALLERS and not word(options.get("kube_proxy_mode"))
    return "iptables" if unset else ""
