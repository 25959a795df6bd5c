import pytest
from ansible.errors import AnsibleActionFail
from plugin_utils.inventory import inventory, rancher
from plugin_utils.inventory.layout import Layout

K3S = {"k3s_cluster": ["s", "a"], "server": ["s"], "agent": ["a"]}
RKE2 = {"k8s_cluster": ["s", "a"], "masters": ["s"], "workers": ["a"]}


def options(groups, host, variables, on_servers=None):
    of = {"s": {**variables, **(on_servers or {})}, "a": variables}
    return inventory.module_options(host, of[host], Layout(groups), of.get)


@pytest.mark.parametrize(
    ("flags", "config"),
    [
        ("--a=1 --b 2 --c", {"a": "1", "b": "2", "c": True}),
        ("--c --a '1 2'\n --a=3", {"c": True, "a": ["1 2", "3"]}),
        ('--kube-proxy-arg "proxy-mode=ipvs"', {"kube-proxy-arg": "proxy-mode=ipvs"}),
        (None, {}),
    ],
)
def test_flags(flags, config):
    assert rancher.from_flags("name", flags) == config


def test_an_agent_gets_the_clusters_settings_from_a_server_and_keeps_its_own_kube_proxy():
    server = {
        "server_config_yaml": "cluster-cidr: 10.1.0.0/16,fd00:1::/56\nflannel-backend: host-gw\nnode-ip: 192.0.2.1",
        "extra_server_args": "--flannel-backend wireguard-native --kube-proxy-arg=proxy-mode=nftables",
    }
    agent = options(K3S, "a", {"k3s_version": "stable"}, server)
    assert agent == {
        "kube_installer": "k3s",
        "kube_network_plugin": "flannel",
        "network_tunnels": ["wireguard"],
        "kube_pods_subnet": ["10.1.0.0/16", "fd00:1::/56"],
        "ipv4_stack": True,
        "ipv6_stack": True,
        "node_roles": ["worker"],
    }
    own = options(K3S, "s", {}, server)
    assert (own["kube_proxy_mode"], own["node_address"]) == ("nftables", ["192.0.2.1"])


@pytest.mark.parametrize(
    ("servers", "variables", "has_etcd"),
    [
        (["s"], {}, False),
        (["s"], {"extra_server_args": "--cluster-init"}, True),
        (["s", "t"], {}, True),
        (["s", "t"], {"use_external_database": "yes"}, False),
        (["s", "t"], {"server_config_yaml": "disable-etcd: true"}, False),
    ],
)
def test_when_a_k3s_server_runs_etcd(servers, variables, has_etcd):
    assert ("etcd" in options({**K3S, "server": servers}, "s", variables)["node_roles"]) is has_etcd


def test_another_plugin_on_k3s_does_not_get_flannels_tunnel():
    for config in ("flannel-backend: none", ""):
        found = options(K3S, "s", {"server_config_yaml": config, "kube_network_plugin": "cilium"})
        assert (found["kube_network_plugin"], found.get("network_tunnels")) == ("cilium", None)


@pytest.mark.parametrize(
    ("cni", "plugin"), [(["multus", "cilium"], "cilium"), ("multus,Calico", "calico"), ("none", "cni"), ([], None)]
)
def test_rke2s_plugin(cni, plugin):
    assert options(RKE2, "a", {"rke2_cni": cni}).get("kube_network_plugin") == plugin


def test_rke2s_options_and_kube_vip():
    variables = {
        "rke2_ha_mode": True,
        "rke2_ha_mode_kubevip": True,
        "rke2_ha_mode_keepalived": False,
        "disable_kube_proxy": "true",
    }
    variables["rke2_agent_options"] = ["node-ip: 192.0.2.2", {"kube-proxy-arg": ["proxy-mode=ipvs", "ipvs-strict-arp"]}]
    agent, server = options(RKE2, "a", variables), options(RKE2, "s", variables)
    assert [
        agent[name] for name in ("kube_proxy_remove", "kube_proxy_mode", "kube_proxy_strict_arp", "node_address")
    ] == [
        True,
        "ipvs",
        True,
        ["192.0.2.2"],
    ]
    assert (server["kube_vip_enabled"], agent.get("kube_vip_enabled")) == (True, None)


def test_masters_and_workers_alone_do_not_make_rke2():
    assert options(RKE2, "s", {}) == {}
    assert options(RKE2, "s", {"kube_netprep_options": {"kube_installer": "RKE2"}})["node_roles"][0] == "control_plane"


def test_broken_text_is_refused_by_name_and_its_secrets_are_not_repeated():
    with pytest.raises(AnsibleActionFail, match="server_config_yaml is not valid YAML on line 2") as refusal:
        options(K3S, "s", {"server_config_yaml": "a: 1\ntoken: sec: ret"})
    assert "sec" not in str(refusal.value)
    with pytest.raises(AnsibleActionFail, match="extra_server_args is not a valid command line"):
        options(K3S, "s", {"extra_server_args": "--a 'b"})


def test_an_installers_default_is_not_passed_as_if_it_were_given():
    for groups, variables in (K3S, {}), (RKE2, {"rke2_token": "t"}):
        found = options(groups, "a", variables)
        assert set(found) == {"kube_installer", "node_roles"}
        assert (inventory.default_mode(found), inventory.requested_mode(found)) == ("iptables", "iptables")
