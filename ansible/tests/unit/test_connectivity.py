import random
import re
from itertools import permutations
from pathlib import Path

import pytest
from plugin_utils.connectivity import identity, mtu, orders, render, report, scopes, selection
from plugin_utils.connectivity.evidence import Evidence
from plugin_utils.connectivity.model import CODES

KUBELET = {
    "flow": "10250/tcp",
    "check": "flow/10250-tcp",
    "from": "nodes",
    "needed_by": ["kubelet"],
    "protocol": 6,
    "port": 10250,
    "tunnel": "",
    "forwarded": False,
}
VXLAN = {**KUBELET, "flow": "8472/udp", "check": "flow/8472-udp", "protocol": 17, "port": 8472, "tunnel": "vxlan"}


def address(number):
    return f"10.0.{number // 250}.{number % 250 + 1}"


def member(number, *, tunnels=(("vxlan", 50),), **host):
    nic = {"name": "eth0", "mac": f"02:{number}", "mtu": 1500, "driver": "vmxnet3", "offloads": {}}
    stack = {"address": address(number), "subnet": f"10.0.{number // 250}.0/24", "nic": nic, "sees_pods": False}
    stack["tunnel_address"] = stack["address"]
    described = {
        "in_use": False,
        "kubelet_down": False,
        "waived": None,
        "hostname": f"n{number}",
        "runs_pods": True,
        "knows_plugin": True,
        "product_uuid": f"uuid-{number}",
        "stacks": [{**stack, "services": [KUBELET, VXLAN], "tunnels": ["vxlan"]}],
        "tunnels": [{"kind": kind, "overhead_ipv4": overhead} for kind, overhead in tunnels],
    }
    return {"number": number, "is_server": number <= 3, "keeps_hostname": True, "host": {**described, **host}}


class Cluster:
    """The reports of a healthy cluster, for a test to spoil."""

    def __init__(self, size, **settings):
        self.members = {f"n{number}": member(number, **settings) for number in range(1, size + 1)}
        self.orders = orders.plan(self.members).orders
        self.reports = {
            name: {
                "ordered": 0,
                "stopped": 10,
                "stalled": 0,
                "testimony": {"watched": True, "notes": []},
                "outcomes": [{**t, "began": 0, "answered": True, "path_mtu": 1500} for t in order["targets"]],
            }
            for name, order in self.orders.items()
        }

    def outcome(self, sender, receiver):
        return next(o for o in self.reports[f"n{sender}"]["outcomes"] if o["number"] == receiver)

    def lose(self, sender, receiver, steps, service=0, **last):
        """Fail a probe that was seen at these steps."""
        self.outcome(sender, receiver).setdefault("failures", []).append({"service": service, "symptom": "no_answer"})
        for step in steps:
            host, other = (sender, receiver) if step in ("sent", "returned") else (receiver, sender)
            note = {**(KUBELET, VXLAN)[service], "step": step, "peers": [address(other)]}
            self.reports[f"n{host}"]["testimony"]["notes"].append({**note, **(last if step == steps[-1] else {})})

    def report(self):
        evidence = Evidence(self.members, self.orders, self.reports, 4)
        draft, marks = report.draft(evidence, [])
        path_mtu, pod_mtu = mtu.measure(evidence)
        return {**draft, "pairs": len(marks), "path_mtu": path_mtu, "pod_mtu": pod_mtu}

    def codes(self):
        return [finding["code"] for finding in self.report()["findings"]]

    def outcomes(self):
        return {check["name"]: check["outcome"] for check in self.report()["checks"]}

    def only(self):
        (finding,) = self.report()["findings"]
        return finding["code"], finding["hosts"], finding["message"]


def test_up_to_250_nodes_every_pair_is_probed():
    peers = selection.choose({f"n{i}": selection.Node("", False) for i in range(250)}).peers
    assert {(a, b) for a in peers for b in peers[a]} == set(permutations(peers, 2))


@pytest.mark.parametrize("seed", range(3))
def test_5000_nodes_are_covered_by_a_bounded_number_of_peers(seed):
    chance = random.Random(seed)
    servers = set(chance.sample(range(5000), 5))
    # The subnets are of very unequal size, and some have one node.
    subnets = [f"lonely{i}" if i % 1000 == 7 else f"s{int(chance.expovariate(0.1))}" for i in range(5000)]
    nodes = {f"n{i}": selection.Node(subnets[i], i in servers) for i in range(5000)}
    chosen = selection.choose(nodes)
    pairs = {(a, b) for a in nodes for b in chosen.peers[a]}

    assert not chosen.uncovered
    assert max(map(len, chosen.peers.values())) <= 250
    assert len(pairs) < 20 * len(nodes)
    assert all(a != b for a, b in pairs)
    mutual = {(a, b) for a, b in pairs if (b, a) in pairs}
    assert {a for a, _ in mutual} == set(nodes)
    assert {(nodes[a].subnet, nodes[b].subnet) for a, b in mutual} >= set(permutations(set(subnets), 2))
    for server in (f"n{i}" for i in servers):
        assert all((name, server) in pairs for name in nodes if name != server)
        assert len(chosen.peers[server]) >= 32


def test_subnets_that_do_not_fit_the_bound_are_named():
    chosen = selection.choose({f"n{i}": selection.Node(f"s{i}", False) for i in range(300)})
    assert max(map(len, chosen.peers.values())) <= 250
    assert chosen.uncovered
    assert all(f"n{b[1:]}" not in chosen.peers[f"n{a[1:]}"] for a, b in chosen.uncovered)


def test_one_node_of_5000_that_is_cut_off_is_one_finding():
    cluster = Cluster(5000)
    for number, host in enumerate(cluster.reports.values(), 1):
        for outcome in host["outcomes"]:
            if 77 in (number, outcome["number"]):
                cluster.lose(number, outcome["number"], ["sent"])
                outcome.update(answered=False, path_mtu=0)
    assert cluster.only()[:2] == ("peer_unreachable", ["n77"])


@pytest.mark.parametrize(
    ("fails", "expected"),
    [
        (lambda a, b: b == "c", ["from every other node to c"]),
        (lambda a, b: a in "ab", ["from a, b to every other node"]),
        (lambda a, b: "e" in (a, b), ["between e and every other node"]),
        (lambda a, b: True, ["between all nodes"]),
        (lambda a, b: (a in "ab") != (b in "ab"), ["between a, b and c, d, e"]),
        (lambda a, b: a in "ab" and b in "de", ["from a, b to d, e"]),
        (lambda a, b: a + b in ("ab", "cd"), ["from a to b", "from c to d"]),
        (lambda a, b: b == "c" or a + b == "de", ["from every other node to c", "from d to e"]),
    ],
)
def test_pairs_become_causes(fails, expected):
    tested = set(permutations("abcde", 2))
    assert [scope.words for scope, _ in scopes.explain({p for p in tested if fails(*p)}, tested)] == expected


@pytest.mark.parametrize("seed", range(50))
def test_every_failing_pair_has_exactly_one_cause_that_names_one_of_its_hosts(seed):
    chance = random.Random(seed)
    tested = {pair for pair in permutations("abcdef", 2) if chance.random() < 0.8}
    share = chance.random()
    failed = {pair for pair in sorted(tested) if chance.random() < share}
    causes = list(scopes.explain(failed, tested))
    assert sorted(pair for _, pairs in causes for pair in pairs) == sorted(failed)
    assert all(set(pair) & set(scope.hosts) for scope, pairs in causes for pair in pairs)


@pytest.mark.parametrize(
    ("steps", "hosts", "words"),
    [
        ([], ["n1"], "they never leave"),
        (["sent"], ["n1", "n2"], "The packets are lost in the network"),
        (["sent", "arrived"], ["n2"], "they arrive, but are not let in"),
        (["sent", "arrived", "answered"], ["n1", "n2"], "their answers are lost"),
        (["sent", "arrived", "answered", "returned"], ["n1"], "the answers arrive, but are not let in"),
    ],
)
def test_the_last_sighting_says_where_the_fault_is(steps, hosts, words):
    cluster = Cluster(3)
    cluster.lose(1, 2, steps)
    code, named, message = cluster.only()
    assert (code, named) == ("flow_blocked", hosts)
    assert words in message


def test_without_a_witness_nobody_is_blamed():
    cluster = Cluster(3)
    cluster.lose(1, 2, ["sent"])
    cluster.reports["n2"]["testimony"]["watched"] = False
    assert "could not see whether a host or the network" in cluster.only()[2]


def test_the_same_firewall_on_many_hosts_is_one_finding():
    cluster = Cluster(30)
    for sender, receiver in permutations(range(1, 31), 2):
        cluster.lose(sender, receiver, ["sent", "arrived"], rule=f"handle {receiver}", command="nft", chain="input")
    assert cluster.only()[2].startswith("The firewall of n[1:30] stops 10250/tcp (kubelet) from every other node.")


def test_a_tunnel_needs_no_answers_to_its_port():
    cluster = Cluster(2)
    cluster.lose(1, 2, ["sent", "arrived", "answered"], service=1)
    cluster.outcome(1, 2)["gaps"] = [{"check": "tunnel/vxlan", "what": "its inside", "why": "", "fix": ""}]
    assert "flow_blocked" in cluster.codes()
    cluster.reports["n2"]["heard"] = [{"address": address(2), "what": "17 8473", "from": [1]}]
    assert "flow_blocked" in cluster.codes()
    cluster.reports["n2"]["heard"][0]["what"] = "17 8472"
    assert cluster.codes() == ["not_tested"]


def test_a_peer_that_had_stopped_or_was_lost_is_not_called_blocked():
    cluster = Cluster(3)
    cluster.lose(1, 2, ["sent"])
    cluster.outcome(1, 2)["began"] = 11
    assert cluster.only()[:2] == ("not_examined", ["n2"])
    del cluster.reports["n2"]
    assert cluster.report()["findings"] == []
    assert cluster.report()["pairs"] == 2


def test_a_host_without_cpu_is_not_called_blocked():
    cluster = Cluster(3)
    cluster.lose(1, 2, ["sent", "arrived"])
    cluster.reports["n2"]["stalled"] = 3
    assert cluster.only()[:2] == ("not_examined", ["n2"])
    cluster.outcome(1, 2)["stalled"] = True
    assert cluster.only()[:2] == ("not_examined", ["n1"])
    assert cluster.outcomes()["hosts/all"] == "untested", "the stall may hide a real block"


def test_hosts_that_could_send_each_other_nothing_do_not_pass():
    cluster = Cluster(2)
    assert cluster.codes() == []
    for sent in cluster.reports.values():
        sent["outcomes"] = []
    assert cluster.only()[:2] == ("not_examined", ["n1", "n2"])


def test_a_router_that_signals_its_mtu_is_a_warning_and_encryption_adds_to_the_overhead():
    cluster = Cluster(2, tunnels=[("vxlan", 50), ("ipip", 20), ("wireguard", 60)])
    cluster.outcome(1, 2).update(path_mtu=1400, signalled=True)
    assert cluster.only()[0] == "mtu_mismatch"
    assert (cluster.outcomes()["path/mtu"], cluster.report()["pod_mtu"]) == ("passed", 1290)
    assert cluster.outcomes()["tunnel/wireguard"] == "untested"


def test_the_pod_mtu_ignores_etcd_hosts_and_needs_a_known_plugin():
    cluster = Cluster(3)
    cluster.members["n3"]["host"]["runs_pods"] = False
    cluster.members["n3"]["host"]["stacks"][0]["nic"]["mtu"] = 1300
    cluster.outcome(3, 1)["path_mtu"] = 1300
    assert [cluster.report()[key] for key in ("findings", "path_mtu", "pod_mtu")] == [[], 1300, 1450]
    cluster.members["n1"]["host"]["knows_plugin"] = False
    assert cluster.report()["pod_mtu"] is None


def test_a_clone_is_one_finding_and_a_name_that_kubespray_will_set_is_none():
    members = {"a": member(1), "b": member(2, hostname="N1", product_uuid="uuid-1"), "c": member(3, product_uuid="")}
    members["d"] = member(4, product_uuid="")
    (finding,) = identity.duplicates(members)
    assert finding["message"] == "a, b share the product UUID uuid-1 and the host name n1."
    members["b"] = {**member(2, hostname="n1"), "keeps_hostname": False}
    assert identity.duplicates(members) == []


def test_text_from_a_host_stays_text():
    cluster = Cluster(2)
    cluster.outcome(1, 2)["broken"] = {"vxlan": ["tcp"]}
    nic = cluster.members["n1"]["host"]["stacks"][0]["nic"]
    nic.update(name="e;$(x)", driver="\x1b[2J<b>\n# x", offloads={"tx-udp_tnl-segmentation": True})
    summary = {**cluster.report(), "ok": False, "untested": ""}
    summary["findings"][0]["severity"] = "error"
    assert summary["findings"][0]["fix"].endswith("ethtool -K 'e;$(x)' tx-udp_tnl-segmentation off")
    assert "\x1b" not in render.text(summary, [], {})
    assert not re.search(r"<b>|\n# x", re.sub("`.*`", "", render.markdown(summary, [], {})))


def test_every_check_passes_on_a_healthy_cluster_and_a_loss_fails_only_its_own():
    cluster = Cluster(3)
    healthy = cluster.outcomes()
    assert set(healthy.values()) == {"passed"}
    assert {"flow/10250-tcp", "tunnel/vxlan", "path/mtu", "peers/answer", "hosts/unique"} <= set(healthy)
    cluster.lose(1, 2, ["sent"])
    assert cluster.outcomes() == {**healthy, "flow/10250-tcp": "failed"}


def test_etcd_is_probed_only_by_those_who_need_it():
    def probers(**etcd):
        members = {f"n{number}": member(number) for number in range(1, 6)}
        members["n1"]["host"]["stacks"][0]["services"] = [{**KUBELET, "port": 2379, "from": "servers", **etcd}]
        planned = orders.plan(members).orders
        return [name for name, order in planned.items() if any(s["port"] == 2379 for o in order["services"] for s in o)]

    assert probers() == ["n2", "n3"]
    assert probers(senders=[f"{address(5)}/32", "2001:db8::/64"]) == ["n5"]


def test_the_findings_page_explains_every_code():
    page = (Path(__file__).parents[3] / "docs/findings.md").read_text()
    assert [code for code in CODES if f"## {code}\n" not in page] == []
