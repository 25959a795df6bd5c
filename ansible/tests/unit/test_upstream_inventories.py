"""Inventories in the shape of each installer's own samples: its groups, and its variables as YAML."""

import pytest
import yaml
from plugin_utils.inventory import inventory, notes
from plugin_utils.inventory.layout import Layout

KUBESPRAY = {
    "kube_control_plane": ["server"],
    "etcd": ["store"],
    "kube_node": ["agent"],
    "k8s_cluster": ["server", "agent"],
}
K3S = {"k3s_cluster": ["server", "agent"], "server": ["server"], "agent": ["agent"]}
LABLABS = {"k8s_cluster": ["server", "agent"], "masters": ["server"], "workers": ["agent"]}
FEDERAL = {"rke2_cluster": ["server", "agent"], "rke2_servers": ["server"], "rke2_agents": ["agent"]}
SAMPLE = "kube_config_dir: /etc/kubernetes\nkube_proxy_mode: ipvs\nip: 192.0.2.1\n"
CALICO, CILIUM, FLANNEL = (f"{SAMPLE}kube_network_plugin: {name}\n" for name in ("calico", "cilium", "flannel"))


class Host:
    def __init__(self, groups, text, name="server", **context):
        variables = yaml.safe_load(text) or {}
        self.where = (name, variables, Layout(groups), lambda _: variables)
        self.options = inventory.module_options(*self.where)
        self.findings = notes.about(*self.where, self.options, **context)["findings"]
        self.found = [(finding["code"], finding["subject"]) for finding in self.findings]
        self.flows = [tuple(flow.values()) for flow in self.options.get("additional_flows", [])]


@pytest.mark.parametrize(
    ("text", "context", "assumed"),
    [
        ("kube_config_dir: /etc/kubernetes", {}, "kube_proxy_mode or kube_network_plugin"),
        ("etcd_member_name: etcd1\nkube_proxy_mode: ipvs", {}, "kube_network_plugin"),
        (CALICO, {"mode_was_chosen": True}, "kube_proxy_mode"),
        (CALICO + "kube_netprep_kube_proxy_mode: auto", {"mode_was_chosen": True}, None),
        (CALICO, {}, None),
        ("kube_proxy_deployed: true", {}, None),
        ("kube_version: 1.34.3", {}, None),
    ],
)
def test_kubesprays_inventory_without_its_defaults(text, context, assumed):
    host = Host(KUBESPRAY, text, **context)
    assert host.found == ([("inventory_not_read", "kubespray_defaults")] if assumed else [])
    assert all(f"does not set {assumed}." in finding["message"] for finding in host.findings)


def test_hubble_adds_its_port_to_the_operators_own_flows():
    hubble = ("tcp", "4244", "nodes")
    assert Host(KUBESPRAY, CILIUM + "cilium_enable_hubble: true").flows == [hubble]
    assert Host(KUBESPRAY, CALICO + "cilium_enable_hubble: true\ncilium_deploy_additionally: true").flows == [hubble]
    assert Host(KUBESPRAY, CILIUM + "cilium_enable_hubble: false").flows == []
    assert Host(KUBESPRAY, CALICO + "cilium_enable_hubble: true").flows == []
    assert Host(KUBESPRAY, CILIUM + "cilium_enable_hubble: true", "store").flows == []
    flow = "{protocol: tcp, ports: 9100, from: nodes}"
    for own in (flow, f"[{flow}]", f'"[{flow}]"'):
        host = Host(KUBESPRAY, f"{CILIUM}cilium_enable_hubble: true\nkube_netprep_additional_flows: {own}")
        assert host.flows == [hubble, ("tcp", 9100, "nodes")]


@pytest.mark.parametrize(
    ("text", "pods"),
    [
        (CILIUM + "cilium_pool_cidr: 10.9.0.0/16", ["fd00:1::/64", "10.9.0.0/16"]),
        (CILIUM + "cilium_pool_cidr_ipv6: fd00:9::/64", ["10.1.0.0/16", "fd00:9::/64"]),
        (CILIUM + "cilium_pool_cidr: 10.9.0.0/16\ncilium_ipam_mode: kubernetes", ["10.1.0.0/16", "fd00:1::/64"]),
        (CALICO + "cilium_pool_cidr: 10.9.0.0/16", ["10.1.0.0/16", "fd00:1::/64"]),
    ],
)
def test_ciliums_pool_is_the_pod_subnet(text, pods):
    subnets = "kube_pods_subnet: 10.1.0.0/16\nkube_pods_subnet_ipv6: fd00:1::/64\n"
    assert Host(KUBESPRAY, subnets + text).options["kube_pods_subnet"] == pods


def test_calicos_port_moves_and_that_of_metallb_does_not():
    assert Host(KUBESPRAY, CALICO + "calico_bgp_listen_port: 1790").options["calico_bgp_listen_port"] == 1790
    # kubespray writes this one only into the pod's list of ports, and the speaker goes on listening on 7946.
    metallb = CALICO + "metallb_enabled: true\n"
    assert Host(KUBESPRAY, metallb + 'metallb_memberlist_port: "7947"').options == Host(KUBESPRAY, metallb).options


@pytest.mark.parametrize(
    ("text", "interface", "unresolved"),
    [
        (FLANNEL, None, None),
        (FLANNEL + "flannel_interface: eth1", "eth1", None),
        (FLANNEL + "flannel_interface: bond0.100", "bond0.100", None),
        (FLANNEL + "flannel_interface: 192.0.2.1", "node_address", None),
        (FLANNEL + "flannel_interface: 198.51.100.1", None, "flannel_interface"),
        (FLANNEL + "flannel_interface_regexp: ^eth1$", "eth1", None),
        (FLANNEL + r"flannel_interface_regexp: '10\\.1\\.\\d+'", None, "flannel_interface_regexp"),
        (FLANNEL + "flannel_interface_regexp: eth.*\nflannel_interface: eth1", "eth1", None),
        (FLANNEL + "flannel_interface_regexp: eth.*\nkube_netprep_tunnel_interface: eth2", "eth2", None),
        (CALICO + "flannel_interface: eth1", "node_address", None),
        (CALICO + "calico_ip_auto_method: kubernetes-internal-ip", "node_address", None),
        (CALICO + "calico_ip_auto_method: first-found", None, None),
        (CALICO + "calico_ip_auto_method: interface=eth1", "eth1", None),
        (CALICO + 'calico_ip_auto_method: "interface=eth.*"', None, "calico_ip_auto_method"),
        (CALICO + "calico_ip_auto_method: can-reach=192.0.2.254", None, "calico_ip_auto_method"),
        (CALICO + "ipv4_stack: false\nipv6_stack: true\ncalico_ip6_auto_method: interface=eth2", "eth2", None),
        ("kube_network_plugin: calico", None, None),
    ],
)
def test_the_tunnels_interface_under_kubespray(text, interface, unresolved):
    host = Host(KUBESPRAY, text)
    assert host.options.get("tunnel_interface") == interface
    assert host.found == ([("address_mismatch", unresolved)] if unresolved else [])


@pytest.mark.parametrize(
    ("groups", "text", "pinned"),
    [
        (KUBESPRAY, CALICO, True),
        (KUBESPRAY, CALICO + "kube_netprep_node_address: 192.0.2.1", True),
        (KUBESPRAY, CALICO + "kube_netprep_node_address: 192.0.2.2", None),
        (KUBESPRAY, "ip: 192.0.2.1", None),
        (K3S, "extra_server_args: --node-ip 192.0.2.1", True),
        (K3S, "ip: 192.0.2.1", None),
    ],
)
def test_whether_the_installer_is_told_the_nodes_address(groups, text, pinned):
    assert Host(groups, text).options.get("node_address_pinned") is pinned


@pytest.mark.parametrize(
    ("groups", "text", "clients"),
    [
        (KUBESPRAY, CALICO + 'calico_datastore: "kdd"', ["server", "store"]),
        (KUBESPRAY, CALICO + "calico_datastore: etcd", ["server", "agent", "store"]),
        (KUBESPRAY, FLANNEL + "calico_datastore: etcd", ["server", "store"]),
        (KUBESPRAY, CILIUM + "cilium_identity_allocation_mode: kvstore", ["server", "agent", "store"]),
        (K3S, "", ["server"]),
        (LABLABS, "rke2_token: t", ["server"]),
        ({"all": ["server"]}, "", []),
    ],
)
def test_the_clients_of_etcd(groups, text, clients):
    assert inventory.etcd_clients(*Host(groups, text).where) == clients


def test_a_host_that_runs_only_etcd_learns_the_plugins_data_store_from_the_control_plane():
    of = {"server": yaml.safe_load(CALICO + "calico_datastore: etcd")}
    assert "agent" in inventory.etcd_clients("store", {}, Layout(KUBESPRAY), of.get)


def test_flannel_iface_is_each_k3s_nodes_own():
    text = "extra_server_args: --flannel-iface eth1\nagent_config_yaml: |\n  flannel-iface: eth2\n"
    assert [Host(K3S, text, name).options["tunnel_interface"] for name in ("server", "agent")] == ["eth1", "eth2"]
    assert "tunnel_interface" not in Host(K3S, "extra_server_args: --flannel-iface eth1", "agent").options


def test_flannel_external_ip_is_resolved_by_node_external_ip():
    text = "extra_server_args: --flannel-external-ip --node-external-ip=198.51.100.1"
    server, agent = Host(K3S, text), Host(K3S, text, "agent")
    assert (inventory.external_addresses(*server.where), server.found) == (["198.51.100.1"], [])
    assert agent.found == [("address_mismatch", "flannel-external-ip")]
    assert inventory.external_addresses(*Host(K3S, "extra_server_args: --node-external-ip=198.51.100.1").where) is None


def test_the_embedded_registry():
    registry, supervisor = ("tcp", "5001", "nodes"), ("tcp", "9345", "nodes")
    k3s, rke2 = "server_config_yaml: |\n  embedded-registry: true", 'rke2_server_options: ["embedded-registry: true"]'
    assert [Host(K3S, k3s, name).flows for name in ("server", "agent")] == [[registry], [registry]]
    assert [Host(LABLABS, rke2, name).flows for name in ("server", "agent")] == [[registry], [registry, supervisor]]
    assert Host(K3S, k3s.replace("true", "false")).flows == []


@pytest.mark.parametrize(
    ("groups", "text", "port"),
    [
        (K3S, "api_port: 8443", 6443),
        (K3S, "api_port: 443\nserver_config_yaml: |\n  https-listen-port: 7443", 7443),
        (LABLABS, "rke2_apiserver_dest_port: 8443", 6443),
        (LABLABS, 'rke2_server_options: ["https-listen-port: 7443"]', None),
    ],
)
def test_only_k3s_can_move_the_api_server(groups, text, port):
    assert Host(groups, text).options.get("kube_apiserver_port") == port


def test_a_list_in_rke2s_options_may_span_entries():
    text = """
rke2_server_options:
  - "kube-proxy-arg:"
  - "  - proxy-mode=ipvs"
  - "  - ipvs-scheduler=lc"
  - node-ip: 192.0.2.1
"""
    found = Host(LABLABS, text).options
    assert [found[name] for name in ("kube_proxy_mode", "kube_proxy_scheduler")] == ["ipvs", "lc"]
    assert found["node_address"] == ["192.0.2.1"]


def test_what_lablabs_role_writes_last_wins():
    text = """
rke2_cni: [canal]
rke2_cluster_cidr: [10.1.0.0/16]
rke2_kube_proxy_arg: [proxy-mode=ipvs]
rke2_server_options:
  - "cni: cilium"
  - "cluster-cidr: 10.2.0.0/16"
  - "service-cidr: 10.3.0.0/16"
  - "kube-proxy-arg: proxy-mode=iptables"
"""
    found = Host(LABLABS, text).options
    assert (found["kube_pods_subnet"], found["kube_service_addresses"]) == (["10.1.0.0/16"], ["10.43.0.0/16"])
    assert (found["kube_proxy_mode"], found["kube_network_plugin"]) == ("ipvs", "cilium")


@pytest.mark.parametrize(
    ("text", "name", "has_vrrp"),
    [
        ("rke2_ha_mode: true", "server", True),
        ("rke2_ha_mode: true\nrke2_ha_mode_kubevip: true", "server", True),
        ("rke2_ha_mode: true\nrke2_ha_mode_keepalived: false", "server", False),
        ("rke2_ha_mode: true", "agent", False),
        ("rke2_ha_mode: false", "server", False),
    ],
)
def test_keepalived_needs_vrrp_between_the_servers(text, name, has_vrrp):
    host = Host(LABLABS, text, name)
    assert host.flows == [("112", "etcd_clients")] * has_vrrp
    assert "kube_vip_enabled" not in host.options


@pytest.mark.parametrize(
    ("version", "severity"),
    [
        ("v1.33.12+rke2r1", None),
        ("v1.34.9+rke2r1", None),
        ("v1.34.10+rke2r1", "info"),
        ("v1.36.2+rke2r1", None),
        ("v1.37.0+rke2r1", "info"),
        ("stable", None),
    ],
)
def test_nftables_mode_on_rke2_keeps_its_usual_severity_unless_the_release_has_it(version, severity):
    (finding,) = Host(LABLABS, f"rke2_version: {version}\nrke2_kube_proxy_arg: [proxy-mode=nftables]").findings
    assert (finding["code"], finding.get("severity")) == ("mode_experimental", severity)
    assert Host(LABLABS, f"rke2_version: {version}").found == []


@pytest.mark.parametrize("text", ["", "rke2_install_version: v1.34.1+rke2r1\ncluster_rke2_config: {cni: cilium}"])
def test_rancherfederals_layout_is_named_until_the_options_are_given(text):
    host = Host(FEDERAL, text)
    assert (host.options, host.found) == ({"kube_installer": "rke2"}, [("inventory_not_read", "rke2_servers")])
    given = "\nkube_netprep_node_roles: [worker]\nkube_network_plugin: cilium"
    assert Host(FEDERAL, text + given).found == []
    assert Host(FEDERAL, "rke2_servers_group_name: rke2_servers").found == []
