import json
import random

import pytest
import yaml
from ansible.errors import AnsibleActionFail
from plugin_utils.switch import config, losses, objects, plan

CONFIG = """kind: KubeProxyConfiguration
# Ours.
ipvs:
  excludeCIDRs:
  - 10.0.0.0/8
  scheduler: lc
  strictARP: false
mode: ""
nodePortAddresses: null
"""


def test_only_the_mode_changes():
    changed = config.changes(config.parse(CONFIG), "nftables", [{"mode": "nftables"}], [])
    assert config.rewritten(CONFIG, changed) == CONFIG.replace('mode: ""', "mode: nftables")


def test_ipvs_mode_gets_what_the_nodes_need_and_keeps_what_it_had():
    wanted = [{"ipvs": {"scheduler": "rr", "strictARP": True, "excludeCIDRs": ["192.0.2.9/32"]}}, {"ipvs": {}}]
    changed = config.changes(config.parse(CONFIG), "ipvs", wanted, ["primary"])
    assert config.differences(config.parse(CONFIG), changed) == {
        "mode": "ipvs",
        "ipvs.strictARP": True,
        "ipvs.excludeCIDRs": ["10.0.0.0/8", "192.0.2.9/32"],
        "nodePortAddresses": ["primary"],
    }
    text = config.rewritten(CONFIG, changed)
    assert "# Ours." in text
    assert config.parse(text)["ipvs"]["scheduler"] == "lc"


def test_any_layout_gets_exactly_the_changes():
    rng = random.Random(1)
    values = {"mode": "ipvs", "featureGates": {"A": True}, "nodePortAddresses": ["10.0.0.0/8"], "note": "a\nmode: b"}
    new = {"mode": "nftables", "featureGates": {"A": True, "B": True}, "nodePortAddresses": ["primary"]}
    for _ in range(300):
        settings = {"kind": "KubeProxyConfiguration", **dict(rng.sample(list(values.items()), rng.randint(0, 4)))}
        dumped = yaml.safe_dump(
            settings, default_flow_style=rng.choice([True, False, None]), sort_keys=rng.random() < 0.5
        )
        text = rng.choice(
            [
                json.dumps(settings, indent=2),
                dumped,
                dumped.rstrip(),
                f"---\n{dumped}...\n",
                dumped.replace("\n", "\r\n"),
            ]
        )
        changed = dict(rng.sample(list(new.items()), rng.randint(1, 3)))
        assert yaml.safe_load(config.rewritten(text, changed)) == {**yaml.safe_load(text), **changed}


def node(name, *labels, address="192.0.2.1"):
    addresses = [{"type": "InternalIP", "address": address}]
    return {"metadata": {"name": name, "labels": dict.fromkeys(labels, "")}, "status": {"addresses": addresses}}


def test_one_worker_goes_first_and_the_control_plane_last():
    nodes = [node(f"c{i}", "node-role.kubernetes.io/control-plane") for i in (1, 2)] + [node(f"w{i}") for i in range(4)]
    assert plan.order(nodes, 2) == [["w0"], ["w1", "w2"], ["w3"], ["c1"], ["c2"]]
    assert plan.order(nodes[:2], 5) == [["c1"], ["c2"]]
    assert plan.order([node("a"), node("b", objects.LABEL), node("c")], 5) == [["b"], ["a", "c"]]
    assert [plan.batch_size(value, 45) for value in ("10%", "1%", " 7 ", 100)] == [4, 1, 7, 100]


@pytest.mark.parametrize("value", [0, -1, "0%", "101%", "ten", "", None, 1.5])
def test_a_bad_batch_is_refused(value):
    with pytest.raises(AnsibleActionFail, match="kube_netprep_switch_batch"):
        plan.batch_size(value, 10)


def test_a_node_is_found_by_an_address_that_one_host_has_or_by_its_name():
    evidence = {
        "a": {"addresses": ["192.0.2.1", "10.0.2.15"], "hostname": "x"},
        "b": {"addresses": ["10.0.2.15"], "hostname": "Two"},
    }
    nodes = [node("one"), node("two", address="10.0.2.15"), node("three", address="192.0.2.3")]
    assert plan.hosts_of(nodes, evidence) == {"one": "a", "two": "b", "three": ""}


RECORD = {"old": "ipvs", "new": "nftables"}


@pytest.mark.parametrize(
    ("wanted", "configured", "running", "record", "expected"),
    [
        ("nftables", "ipvs", "ipvs", None, ("start", "ipvs", "nftables")),
        ("nftables", "", "iptables", None, ("start", "iptables", "nftables")),
        ("iptables", "", "iptables", None, ("pin", "iptables", "iptables")),
        ("ipvs", "ipvs", "ipvs", None, ("none", "ipvs", "ipvs")),
        ("nftables", "ipvs", "", RECORD, ("resume", "ipvs", "nftables")),
        ("ipvs", "ipvs", "", RECORD, ("back", "ipvs", "nftables")),
        ("ipvs", "nftables", "nftables", RECORD, ("start", "nftables", "ipvs")),
        ("iptables", "ipvs", "ipvs", RECORD, "was interrupted"),
        ("nftables", "nftables", "ipvs", None, "kube-proxy reports ipvs on a"),
        ("nftables", "", "", None, "no mode on a"),
    ],
)
def test_the_direction_follows_from_the_cluster(wanted, configured, running, record, expected):
    if isinstance(expected, str):
        with pytest.raises(AnsibleActionFail, match=expected):
            plan.direction(wanted, configured, {"a": running}, record)
    else:
        assert plan.direction(wanted, configured, {"a": running}, record) == expected


def service(name, labels=None, ingress=(), **spec):
    metadata = {"name": name, "namespace": "n", "labels": labels or {}}
    return {"metadata": metadata, "spec": spec, "status": {"loadBalancer": {"ingress": list(ingress)}}}


def test_only_what_kube_proxy_translates_is_held():
    ports = [{"port": 53, "protocol": "UDP", "nodePort": 30053}]
    ingress = [{"ip": "203.0.113.1"}, {"ip": "203.0.113.2", "ipMode": "Proxy"}, {"hostname": "lb.example"}]
    services = [
        service(
            "a", ingress=ingress, clusterIP="10.96.0.9", externalIPs=["192.0.2.1", "010.0.0.1", "::1"], ports=ports
        ),
        service("b", clusterIP="fd00::1", clusterIPs=["fd00::1", "10.96.0.2"], ports=[{"port": 80}]),
        service("headless", clusterIP="None", ports=ports),
        service("name", externalName="example.org"),
        service("other", {"service.kubernetes.io/service-proxy-name": "x"}, clusterIP="10.96.0.3", ports=ports),
    ]
    held = objects.to_hold(services)
    assert held == {
        "services": {
            "UDP": ["10.96.0.9:53", "192.0.2.1:53", "203.0.113.1:53"],
            "TCP": ["10.96.0.2:80", "[fd00::1]:80"],
        },
        "node_ports": {"UDP": [30053]},
    }
    assert list(losses.of_api_server("10.96.0.2:80", held))
    assert not list(losses.of_api_server("192.0.2.1:6443", held))


@pytest.mark.parametrize(
    ("address", "mode", "configured", "is_lost"),
    [
        ("192.0.2.1", "nftables", [], False),
        ("198.51.100.1", "nftables", [], True),
        ("198.51.100.1", "nftables", ["0.0.0.0/0"], False),
        ("198.51.100.1", "ipvs", [], False),
        ("198.51.100.1", "ipvs", ["primary"], True),
        ("127.0.0.1", "nftables", ["0.0.0.0/0"], True),
        ("127.0.0.1", "ipvs", [], True),
    ],
)
def test_a_used_address_is_a_loss_only_where_the_mode_would_not_answer(address, mode, configured, is_lost):
    uses = [
        {"address": address, "port": 30080, "connections": 2},
        {"address": "127.0.0.1", "port": 80, "connections": 1},
    ]
    found = losses.of_node_ports(
        {"uses": uses, "localhost_packets": 0}, mode, {"30080": "web"}, ["192.0.2.1"], configured
    )
    assert len(list(found)) == is_lost


def test_only_a_further_network_counts_as_another_address():
    own = ["192.0.2.1", "10.244.0.1", "2001:db8::1"]
    assert not losses.has_other_addresses({"addresses": own}, ["192.0.2.1"], ["10.244.0.0/16", ""])
    assert losses.has_other_addresses({"addresses": [*own, "203.0.113.1"]}, ["192.0.2.1"], ["10.244.0.0/16"])


def test_the_accept_rule_matters_only_for_what_is_no_pod():
    def endpoints(name, address):
        metadata = {"namespace": "n", "labels": {"kubernetes.io/service-name": name}}
        return {"metadata": metadata, "endpoints": [{"addresses": [address], "targetRef": {"kind": "Pod"}}]}

    policies = {"pod": "Cluster", "host": "Cluster", "local": "Local", "inner": None}
    services = [service(name, clusterIP="10.96.0.2", externalTrafficPolicy=policy) for name, policy in policies.items()]
    slices = [endpoints(name, "10.244.0.2" if name == "pod" else "192.0.2.1") for name in policies]
    named = losses.passed_on_outside_pods(services, slices, {"192.0.2.1"})
    assert named == ["n/host"]
    assert list(losses.of_accept_rules({"drops_forwarded": True}, "nftables", named))
    assert not list(losses.of_accept_rules({"drops_forwarded": False}, "nftables", named))
