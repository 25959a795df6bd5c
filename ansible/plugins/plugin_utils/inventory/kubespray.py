"""Turns a host's kubespray variables into the module's options."""

from __future__ import annotations

from ansible.errors import AnsibleActionFail

from ..values import Options, Variables, flag, items, stacks, switch, tcp_from_nodes, word
from . import catalog, tunnel_interface

# kubespray's defaults define this, and no inventory needs to.
_SIGN_OF_DEFAULTS = "kube_proxy_deployed"
# Its sample inventory has these.
_SIGNS = ("kube_config_dir", "kube_network_plugin_multus", "kube_owner", "etcd_deployment_type", "etcd_member_name")

# Every variable that gives an option.
VARIABLES = frozenset(
    (
        *catalog.OPTIONS,
        *(variable.name for variable in catalog.VARIABLES),
        "enable_dual_stack_networks",
        "kube_pods_subnet_ipv6",
        "kube_proxy_deployed",
        "kube_proxy_ipvs_modules",
        "kube_service_addresses_ipv6",
    )
)


def options(variables: Variables, base: Options, overrides: Options, *, runs_kube_vip: bool) -> Options:
    """Return the options that the variables give. The caller lays them over the base, and under the overrides."""
    found = {name: variables[name] for name in catalog.OPTIONS if name in variables}
    found.update(stack_options(variables))
    if word(variables.get("kube_proxy_deployed")):
        found["kube_proxy_remove"] = not switch("kube_proxy_deployed", variables["kube_proxy_deployed"])
        if not found["kube_proxy_remove"]:
            found = {name: value for name, value in found.items() if name not in catalog.REPLACEMENTS}
    if not runs_kube_vip:
        for name in ("kube_vip_enabled", "kube_vip_lb_enable", "kube_vip_arp_enabled"):
            found.pop(name, None)

    # kubespray defines the subnets of both families. The module ignores those of a stack that is off.
    for name in ("kube_pods_subnet", "kube_service_addresses"):
        if f"{name}_ipv6" in variables:
            found[name] = items(found.get(name)) + items(variables[f"{name}_ipv6"])

    chosen = {**base, **found, **overrides}
    plugin = word(chosen.get("kube_network_plugin"))
    tunnels = _tunnels(plugin, variables, chosen)
    if tunnels is not None:
        found["network_tunnels"] = tunnels
    in_use = overrides.get("network_tunnels", tunnels)
    for variable in catalog.variables(plugin, "vxlan_port"):
        if word(port := variables.get(variable.name)) and (in_use is None or "vxlan" in map(word, items(in_use))):
            found["network_tunnel_port"] = port
    if dataplane := _dataplane(plugin, variables, chosen):
        found["network_dataplane"] = dataplane
    if pods := _pools(plugin, variables, found):
        found["kube_pods_subnet"] = pods

    is_installer = installs(variables)
    if interface := tunnel_interface.choice(variables, chosen, with_defaults=is_installer).interface:
        found["tunnel_interface"] = interface
    # kubespray tells kubelet the address in ip, or else that of the default route.
    if is_installer:
        found["node_address_pinned"] = True
    return found


def stack_options(variables: Variables) -> Options:
    found = {name: variables[name] for name in ("ipv4_stack", "ipv6_stack") if word(variables.get(name))}
    if "ipv6_stack" not in found and "enable_dual_stack_networks" in variables:
        found["ipv6_stack"] = variables["enable_dual_stack_networks"]
    return found


def installs(variables: Variables) -> bool:
    """Say whether kubespray itself installs this cluster. Other inventories borrow its groups and its names."""
    return has_defaults(variables) or any(name in variables for name in _SIGNS)


def has_defaults(variables: Variables) -> bool:
    return _SIGN_OF_DEFAULTS in variables


def keeps_data_in_etcd(variables: Variables) -> bool:
    """Say whether the network plugin on every node is a client of the cluster's etcd."""
    stores = (variable for variable in catalog.VARIABLES if variable.gives == "data_store")
    return any(word(variables.get(store.name)) == store.value for store in stores if _runs(store, variables))


def flows(variables: Variables, options: Options) -> list[Options]:
    """Return the traffic that the plugins' switches add."""
    switches = (variable for variable in catalog.VARIABLES if variable.gives == "port" and _runs(variable, options))
    return [tcp_from_nodes(one.value) for one in switches if switch(one.name, variables.get(one.name))]


def _runs(variable: catalog.Variable, settings: Variables) -> bool:
    """Say whether the variable's plugin may run. Without kubespray's defaults, the plugin may not be named."""
    plugin = word(settings.get("kube_network_plugin"))
    beside = (name for option, name in catalog.BESIDE.items() if flag(settings.get(option)))
    return not plugin or any(name in variable.plugins for name in (plugin, *beside))


def may_lack_kube_proxy(options: Options) -> bool:
    """Whether a replacement takes effect depends on the plugin, which only the module knows for sure."""
    switches = [options.get(name) for name in ("kube_proxy_remove", *catalog.REPLACEMENTS)]
    on = any(flag(value) or word(value) == "strict" for value in switches)
    return on or word(options.get("network_dataplane")) == "ebpf"


def tunnels_only_across_subnets(variables: Variables, options: Options) -> bool:
    modes = catalog.variables(word(options.get("kube_network_plugin")), "mode")
    return any(word(variables.get(mode.name)) == "crosssubnet" for mode in modes if mode.stack in stacks(options))


def _pools(plugin: str, variables: Variables, found: Options) -> list[str]:
    """Return the pod subnets, if the plugin has a pool of its own in place of one."""
    if any(word(variables.get(mode.name)) not in ("", mode.default) for mode in catalog.variables(plugin, "pool_mode")):
        return []
    pools = {pool.stack: word(variables.get(pool.name)) for pool in catalog.variables(plugin, "pool")}
    kept = [subnet for subnet in items(found.get("kube_pods_subnet")) if not pools.get(6 if ":" in str(subnet) else 4)]
    return kept + [pool for pool in pools.values() if pool] if any(pools.values()) else []


def _dataplane(plugin: str, variables: Variables, chosen: Options) -> str:
    mode = word(chosen.get("kube_proxy_mode"))
    as_kube_proxy = {"nftables": "nftables", "iptables": "iptables", "ipvs": "iptables"}.get(mode, "")
    if plugin in catalog.FOLLOW_PROXY and installs(variables):
        return as_kube_proxy
    variable = next(iter(catalog.variables(plugin, "dataplane")), None)
    if variable is None or flag(chosen.get(variable.unless)):
        return ""
    said = word(variables.get(variable.name)) or (variable.default if installs(variables) else "")
    meanings = {"": "", "enabled": "nftables", "disabled": "iptables", "auto": as_kube_proxy}
    if said not in meanings:
        raise AnsibleActionFail(f"value of {variable.name} must be one of: Enabled, Disabled, Auto, got: {said}")
    return meanings[said]


def _tunnels(plugin: str, variables: Variables, chosen: Options) -> list[str] | None:
    """Return None when no variable speaks of the plugin's tunnels, which leaves them to the module."""
    speaking = catalog.variables(plugin, "switch", "mode", "tunnel")
    if not any(word(variables.get(variable.name)) for variable in speaking):
        return None
    asked = (_tunnel(variable, variables) for variable in speaking if variable.stack in (0, *stacks(chosen)))
    return [tunnel for tunnel in dict.fromkeys(asked) if tunnel in ("vxlan", "geneve", "ipip", "wireguard", "ipsec")]


def _tunnel(variable: catalog.Variable, variables: Variables) -> str:
    if variable.only_with and not switch(variable.only_with, variables.get(variable.only_with)):
        return ""
    said = word(variables.get(variable.name)) or variable.default
    if variable.gives == "tunnel":
        return said
    is_on = switch(variable.name, said) if variable.gives == "switch" else said not in ("never", "false")
    return variable.tunnel if is_on else ""
