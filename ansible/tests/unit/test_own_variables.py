import pytest
from plugin_utils.inventory import catalog, inventory, notes
from plugin_utils.inventory.layout import Layout

K3S = {"k3s_cluster": ["host"], "server": ["host"]}


def options(variables, groups=None):
    return inventory.module_options("host", variables, Layout(groups or {}), None)


def noted(variables, groups=None):
    return notes.about("host", variables, Layout(groups or {}), None, options(variables, groups))


@pytest.mark.parametrize("option", catalog.ALL_OPTIONS)
def test_every_option_is_a_variable_that_beats_the_mapping_and_leaves_the_rest_of_it(option):
    mapping = dict.fromkeys(catalog.ALL_OPTIONS, "old")
    found = inventory.own_options({"kube_netprep_options": mapping, f"kube_netprep_{option}": "new"})
    assert found == {**mapping, option: "new"}


@pytest.mark.parametrize(("value", "passed"), [([], []), ("[]", "[]"), (None, ["192.0.2.1"]), ("", ["192.0.2.1"])])
def test_an_empty_list_is_a_value_and_nothing_is_not(value, passed):
    variables = {"kube_netprep_options": {"cluster_clients": ["192.0.2.1"]}, "kube_netprep_cluster_clients": value}
    assert options(variables) == {"cluster_clients": passed}


def test_an_empty_inventory_gives_no_option():
    assert options({}) == {}


@pytest.mark.parametrize(
    ("variables", "groups", "ignored"),
    [
        ({"cluster_clients": []}, None, {"cluster_clients": "cluster_clients"}),
        ({"cluster_nodes": "192.0.2.0/24"}, None, {"cluster_nodes": "cluster_nodes"}),
        ({"manage_firewall": True}, None, {"manage_firewall": "manage_firewall"}),
        ({"kube_netprep_cluster_client": "192.0.2.1"}, None, {"kube_netprep_cluster_client": "cluster_clients"}),
        ({"network_dataplane": "nftables"}, None, {"network_dataplane": "network_dataplane"}),
        ({"force": True}, None, {}),
        ({"manage_firewall": False}, K3S, {}),
        ({"cluster_clients": None}, None, {}),
        ({"cluster_clients": [], "kube_netprep_options": {"cluster_clients": []}}, None, {}),
        ({"cluster_nodes": "a", "kube_netprep_cluster_nodes": "a"}, None, {}),
        ({"kube_netprep_cluster": {"decision": {}}, "kube_netprep_cluster_nodes_partial": True}, None, {}),
    ],
)
def test_a_variable_that_reaches_no_option_is_reported(variables, groups, ignored):
    assert noted(variables, groups)["ignored"] == ignored


def test_the_module_is_told_which_mode_an_installer_will_start():
    assert noted({"kube_proxy_mode": "IPVS", "kube_netprep_kube_proxy_mode": "nftables"})["modes"] == {
        "kube_proxy_mode": "ipvs"
    }
    assert noted({"kube_proxy_mode": "ipvs", "kube_netprep_kube_proxy_mode": "auto"})["modes"] == {}
    assert noted({"extra_server_args": "--kube-proxy-arg=proxy-mode=ipvs"}, K3S)["modes"] == {"kube-proxy-arg": "ipvs"}
