from pathlib import Path

import pytest
import yaml
from ansible.errors import AnsibleActionFail
from plugin_utils.inventory import inventory, kubespray
from plugin_utils.inventory.layout import Layout
from plugin_utils.values import without

ROOT = Path(__file__).parents[3]
GROUPS = {"k8s_cluster": [], "kube_control_plane": [], "kube_node": [], "etcd": []}


def all_options(variables, group_names=("kube_control_plane",), mode="", groups=GROUPS):
    layout = Layout({**groups, **{name: ["host"] for name in group_names}})
    return inventory.module_options("host", variables, layout, None, mode)


def options(*args, **more):
    return without(all_options(*args, **more), "node_roles")


def test_every_variable_is_in_the_argument_specs_or_the_manual():
    specs = yaml.safe_load((ROOT / "ansible/roles/kube_netprep/meta/argument_specs.yml").read_text())
    documented = specs["argument_specs"]["prepare"]["options"]
    in_the_manual = kubespray.VARIABLES.difference(documented)
    assert {name for name in documented if not name.startswith("kube_netprep_")} <= kubespray.VARIABLES
    assert [name for name in in_the_manual if f"`{name}`" not in (ROOT / "docs/kubespray.md").read_text()] == []


def test_only_kubesprays_own_names_are_read_and_the_mapping_wins():
    variables = {"force": True, "kube_version": "1.31", "metallb_enabled": "yes"}
    variables["kube_netprep_options"] = {"kube_version": "1.33", "verify": "never"}
    assert options(variables) == {"kube_version": "1.33", "metallb_enabled": "yes", "verify": "never"}


@pytest.mark.parametrize(("value", "mode"), [(None, "auto"), ("", "auto"), (" IPVS ", "ipvs")])
def test_requested_mode(value, mode):
    assert inventory.requested_mode(options({"kube_proxy_mode": value})) == mode


@pytest.mark.parametrize(
    ("variables", "may_lack"),
    [
        ({}, False),
        ({"kube_proxy_remove": "false"}, False),
        ({"kube_proxy_remove": "false", "kube_proxy_deployed": False}, True),
        ({"kube_proxy_remove": True, "kube_proxy_deployed": "True"}, False),
        ({"calico_bpf_enabled": True}, True),
        ({"kube_network_plugin": "calico", "calico_bpf_enabled": True, "kube_proxy_deployed": True}, False),
        ({"cilium_kube_proxy_replacement": "strict"}, True),
        ({"cilium_kube_proxy_replacement": "partial"}, False),
        ({"kube_router_run_service_proxy": "yes"}, True),
    ],
)
def test_kube_proxy_deployed_decides_over_the_other_switches(variables, may_lack):
    assert kubespray.may_lack_kube_proxy(options(variables)) is may_lack


@pytest.mark.parametrize(
    ("plugin", "variables", "tunnels"),
    [
        ("calico", {}, None),
        ("calico", {"flannel_backend_type": "wireguard"}, None),
        ("calico", {"calico_vxlan_mode": "Never"}, []),
        ("calico", {"calico_vxlan_mode": "Never", "ipv6_stack": True}, ["vxlan"]),
        ("calico", {"calico_vxlan_mode": "Never", "calico_ipip_mode": "CrossSubnet"}, ["ipip"]),
        ("calico", {"calico_wireguard_enabled": "yes"}, ["vxlan", "wireguard"]),
        ("flannel", {"flannel_backend_type": "host-gw"}, []),
        ("canal", {"flannel_backend_type": "wireguard"}, ["wireguard"]),
        ("cilium", {"cilium_tunnel_mode": "disabled", "cilium_encryption_type": "wireguard"}, []),
        ("cilium", {"cilium_encryption_enabled": True, "cilium_encryption_type": "wireguard"}, ["vxlan", "wireguard"]),
        ("cilium", {"cilium_encryption_enabled": True}, ["vxlan", "ipsec"]),
        ("kube-ovn", {"kube_ovn_tunnel_type": "vxlan"}, ["vxlan"]),
        ("flannel", {"flannel_backend_type": "vxlan", "kube_netprep_options": {"network_tunnels": []}}, []),
    ],
)
def test_tunnels(plugin, variables, tunnels):
    assert options({"kube_network_plugin": plugin, **variables}).get("network_tunnels") == tunnels


@pytest.mark.parametrize(
    ("plugin", "name"),
    [("cni", "kube_proxy_deployed"), ("calico", "calico_wireguard_enabled"), ("cilium", "cilium_encryption_enabled")],
)
def test_a_mistyped_switch_is_refused(plugin, name):
    with pytest.raises(AnsibleActionFail, match=f"{name} must be a boolean, got: ture"):
        options({"kube_network_plugin": plugin, name: "ture"})


def test_dual_stack():
    variables = {"enable_dual_stack_networks": True, "kube_pods_subnet": "10.1.0.0/16"}
    variables |= {"kube_pods_subnet_ipv6": "fd00:1::/64", "kube_service_addresses_ipv6": "fd00:2::/112"}
    assert options(variables) == {
        "ipv6_stack": True,
        "kube_pods_subnet": ["10.1.0.0/16", "fd00:1::/64"],
        "kube_service_addresses": ["fd00:2::/112"],
    }
    assert options({**variables, "ipv6_stack": False})["ipv6_stack"] is False


def test_kube_vip_runs_on_the_control_plane_if_there_is_one():
    variables = {"kube_vip_enabled": True, "kube_vip_lb_enable": True}
    assert options(variables) == variables
    assert options(variables, group_names=["kube_node"]) == {}
    assert inventory.module_options("host", variables, Layout({"all": ["host"]}), None) == variables


@pytest.mark.parametrize(
    ("groups", "group_names", "member"),
    [
        (["all"], [], True),
        (["etcd", "k8s_cluster"], ["etcd"], False),
        (["etcd", "kube_node"], ["etcd"], False),
        (["etcd", "kube_control_plane"], ["etcd"], False),
        (["k8s_cluster", "calico_rr"], ["calico_rr"], True),
        (["k8s_cluster", "kube-node"], ["kube-node"], True),
        (["etcd", "kube-master"], ["etcd"], False),
        (["kube_control_plane", "workers"], ["workers"], True),
    ],
)
def test_membership(groups, group_names, member):
    assert Layout({name: ["host"] * (name in group_names) for name in groups}).is_node("host") is member


KUBESPRAY = {"kube_proxy_deployed": True}


@pytest.mark.parametrize(
    ("plugin", "mode", "variables", "dataplane"),
    [
        ("flannel", "nftables", KUBESPRAY, "nftables"),
        ("flannel", "ipvs", KUBESPRAY, "iptables"),
        ("flannel", "nftables", {"kube_config_dir": "/etc/kubernetes"}, "nftables"),
        ("flannel", "nftables", {}, None),
        ("calico", "nftables", KUBESPRAY, "iptables"),
        ("calico", "nftables", {}, None),
        ("calico", "ipvs", {"calico_nftable_mode": "Enabled"}, "nftables"),
        ("calico", "nftables", {"calico_nftable_mode": "Disabled"}, "iptables"),
        ("calico", "nftables", {"calico_nftable_mode": "Auto"}, "nftables"),
        ("calico", "nftables", {"calico_nftable_mode": "Disabled", "calico_bpf_enabled": True}, None),
        ("cilium", "nftables", {"calico_nftable_mode": "Enabled"}, None),
    ],
)
def test_the_data_plane(plugin, mode, variables, dataplane):
    assert options({"kube_network_plugin": plugin, **variables}, mode=mode).get("network_dataplane") == dataplane


@pytest.mark.parametrize(
    ("plugin", "variables", "port"),
    [
        ("calico", {}, 1),
        ("flannel", {}, 2),
        ("cilium", {}, None),
        ("flannel", {"flannel_backend_type": "host-gw"}, None),
    ],
)
def test_the_tunnels_port_is_that_of_the_plugin_in_use(plugin, variables, port):
    ports = {"calico_vxlan_port": 1, "flannel_vxlan_port": 2}
    assert options({"kube_network_plugin": plugin, **ports, **variables}).get("network_tunnel_port") == port


@pytest.mark.parametrize(
    ("groups", "group_names", "roles"),
    [
        ({"etcd": ["other"]}, ["kube_control_plane"], ["control_plane"]),
        ({}, ["kube_control_plane"], ["control_plane", "etcd"]),
        ({}, ["kube-master", "kube-node", "etcd"], ["control_plane", "etcd", "worker"]),
        ({"kube_control_plane": ["other"]}, ["kube_node"], ["worker"]),
        ({"kube_control_plane": ["other"]}, ["etcd"], ["etcd"]),
        ({}, ["kube_node"], None),
        ({}, ["k8s_cluster", "masters"], None),
    ],
)
def test_roles(groups, group_names, roles):
    assert all_options({}, group_names, groups=groups).get("node_roles") == roles


def test_addresses():
    both = {"ip": " 192.0.2.1", "ip6": "2001:DB8::1"}
    assert options(both)["node_address"] == ["192.0.2.1"]
    assert options({**both, "ipv6_stack": "yes"})["node_address"] == ["192.0.2.1", "2001:db8::1"]
    assert "node_address" not in options({"ip": "dhcp"})
    with pytest.raises(AnsibleActionFail, match="value of ip must be an IP address, got: dhcp"):
        options({"ip": "dhcp", "kube_netprep_options": {"manage_firewall": True}})


def test_the_inventory_speaks_for_a_peer_only_when_it_has_an_address_for_each_stack():
    def addresses(**variables):
        return inventory.node_addresses("host", variables, Layout({}), None)

    assert addresses(ip="192.0.2.1", ip6="2001:db8::1") == ["192.0.2.1"]
    assert addresses(ip="192.0.2.1", enable_dual_stack_networks=True) == []
    assert addresses(ip="192.0.2.1", kube_netprep_options={"node_address": "192.0.2.9"}) == ["192.0.2.9"]
