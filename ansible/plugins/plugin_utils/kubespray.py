"""Turns a host's kubespray variables into the module's options."""

from __future__ import annotations

from ansible.errors import AnsibleActionFail

from .values import Options, Variables, flag, items, stacks, switch, word

# Variables that are the option of the same name.
OPTIONS = (
    "additional_sysctl",
    "calico_bpf_enabled",
    "calico_network_backend",
    "cilium_deploy_additionally",
    "cilium_kube_proxy_replacement",
    "enable_nodelocaldns",
    "etcd_events_cluster_enabled",
    "ipv4_stack",
    "ipv6_stack",
    "kube_apiserver_node_port_range",
    "kube_apiserver_port",
    "kube_network_plugin",
    "kube_pods_subnet",
    "kube_proxy_exclude_cidrs",
    "kube_proxy_mode",
    "kube_proxy_remove",
    "kube_proxy_scheduler",
    "kube_proxy_strict_arp",
    "kube_router_run_service_proxy",
    "kube_service_addresses",
    "kube_version",
    "kube_vip_address",
    "kube_vip_arp_enabled",
    "kube_vip_enabled",
    "kube_vip_lb_enable",
    "kube_vip_lb_fwdmethod",
    "kubeadm_ignore_preflight_errors",
    "metallb_enabled",
    "typha_enabled",
)

# For each plugin, the variables that choose its tunnels, with kubespray's defaults.
_FLANNEL = {"flannel_backend_type": "vxlan"}
_TUNNEL_VARIABLES: dict[str, dict[str, str]] = {
    "calico": {
        "calico_vxlan_mode": "always",
        "calico_vxlan_mode_ipv6": "always",
        "calico_ipip_mode": "never",
        "calico_wireguard_enabled": "false",
    },
    "canal": _FLANNEL,
    "cilium": {"cilium_tunnel_mode": "vxlan", "cilium_encryption_enabled": "false", "cilium_encryption_type": "ipsec"},
    "flannel": _FLANNEL,
    "kube-ovn": {"kube_ovn_tunnel_type": "geneve"},
}

_VXLAN_PORTS = {"calico": "calico_vxlan_port", "canal": "flannel_vxlan_port", "flannel": "flannel_vxlan_port"}
# kubespray's defaults define the first of these, and its sample inventory the others.
_SIGNS = ("kube_proxy_deployed", "kube_config_dir", "kube_network_plugin_multus")

# Every variable that gives an option.
VARIABLES = frozenset(
    (
        *OPTIONS,
        *(name for names in _TUNNEL_VARIABLES.values() for name in names),
        *_VXLAN_PORTS.values(),
        "calico_nftable_mode",
        "enable_dual_stack_networks",
        "kube_pods_subnet_ipv6",
        "kube_proxy_deployed",
        "kube_proxy_ipvs_modules",
        "kube_service_addresses_ipv6",
    )
)

# Each of these can take kube-proxy away. Whether it does depends on the plugin, which only the module knows for sure.
_REPLACEMENTS = ("calico_bpf_enabled", "cilium_kube_proxy_replacement", "kube_router_run_service_proxy")


def options(variables: Variables, base: Options, overrides: Options, *, runs_kube_vip: bool) -> Options:
    """Return the options that the variables give. The caller lays them over the base, and under the overrides."""
    found = {name: variables[name] for name in OPTIONS if name in variables}
    found.update(stack_options(variables))
    if word(variables.get("kube_proxy_deployed")):
        found["kube_proxy_remove"] = not switch("kube_proxy_deployed", variables["kube_proxy_deployed"])
        if not found["kube_proxy_remove"]:
            found = {name: value for name, value in found.items() if name not in _REPLACEMENTS}
    if not runs_kube_vip:
        for name in ("kube_vip_enabled", "kube_vip_lb_enable", "kube_vip_arp_enabled"):
            found.pop(name, None)

    # kubespray defines the subnets of both families. The module ignores those of a stack that is off.
    for name in ("kube_pods_subnet", "kube_service_addresses"):
        if f"{name}_ipv6" in variables:
            found[name] = items(found.get(name)) + items(variables[f"{name}_ipv6"])

    chosen = {**base, **found, **overrides}
    plugin = word(chosen.get("kube_network_plugin"))
    tunnels = _tunnels(plugin, variables, ipv4=4 in stacks(chosen), ipv6=6 in stacks(chosen))
    if tunnels is not None:
        found["network_tunnels"] = tunnels
    in_use = overrides.get("network_tunnels", tunnels)
    port = variables.get(_VXLAN_PORTS.get(plugin, ""))
    if word(port) and (in_use is None or "vxlan" in map(word, items(in_use))):
        found["network_tunnel_port"] = port
    if dataplane := _dataplane(plugin, variables, chosen):
        found["network_dataplane"] = dataplane
    return found


def stack_options(variables: Variables) -> Options:
    found = {name: variables[name] for name in ("ipv4_stack", "ipv6_stack") if word(variables.get(name))}
    if "ipv6_stack" not in found and "enable_dual_stack_networks" in variables:
        found["ipv6_stack"] = variables["enable_dual_stack_networks"]
    return found


def installs(variables: Variables) -> bool:
    """Say whether kubespray itself installs this cluster. Other inventories borrow its groups and its names."""
    return any(name in variables for name in _SIGNS)


def may_lack_kube_proxy(options: Options) -> bool:
    switches = [options.get(name) for name in ("kube_proxy_remove", *_REPLACEMENTS)]
    on = any(flag(value) or word(value) == "strict" for value in switches)
    return on or word(options.get("network_dataplane")) == "ebpf"


def _dataplane(plugin: str, variables: Variables, chosen: Options) -> str:
    mode = word(chosen.get("kube_proxy_mode"))
    as_kube_proxy = {"nftables": "nftables", "iptables": "iptables", "ipvs": "iptables"}.get(mode, "")
    if plugin == "flannel" and installs(variables):
        return as_kube_proxy
    if plugin != "calico" or flag(chosen.get("calico_bpf_enabled")):
        return ""
    said = word(variables.get("calico_nftable_mode"))
    meanings = {"": "", "enabled": "nftables", "disabled": "iptables", "auto": as_kube_proxy}
    if said not in meanings:
        raise AnsibleActionFail(f"value of calico_nftable_mode must be one of: Enabled, Disabled, Auto, got: {said}")
    return meanings[said]


def _tunnels(plugin: str, variables: Variables, *, ipv4: bool, ipv6: bool) -> list[str] | None:
    """Return None when no variable speaks of the plugin's tunnels, which leaves them to the module."""
    defaults = _TUNNEL_VARIABLES.get(plugin, {})
    if not any(word(variables.get(name)) for name in defaults):
        return None
    said = {name: word(variables.get(name)) or default for name, default in defaults.items()}
    if plugin == "calico":
        on = {name for name, value in said.items() if value not in ("never", "false")}
        used = {
            "vxlan": (ipv4 and "calico_vxlan_mode" in on) or (ipv6 and "calico_vxlan_mode_ipv6" in on),
            "ipip": ipv4 and "calico_ipip_mode" in on,
            "wireguard": switch("calico_wireguard_enabled", said["calico_wireguard_enabled"]),
        }
        return [tunnel for tunnel, is_used in used.items() if is_used]
    if not switch("cilium_encryption_enabled", said.get("cilium_encryption_enabled")):
        said.pop("cilium_encryption_type", None)
    return [value for value in said.values() if value in ("vxlan", "geneve", "ipip", "wireguard", "ipsec")]
