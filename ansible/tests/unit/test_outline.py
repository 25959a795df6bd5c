import pytest
from plugin_utils.audit import audit, render
from plugin_utils.role import cluster

FORWARDING = {"kind": "sysctl", "name": "net.ipv4.ip_forward", "before": "0", "after": "1"}
JUDGED = {"kube_version": "1.34", "installer": "kubeadm", "plugin": "calico", "assumed": ["kube_version"]}


def result(*, actions=(), findings=(), prepared="iptables", kernel="6.12.0", mode="iptables", **more):
    return {
        "failed": False,
        "ready": not actions and not findings,
        "actions": list(actions),
        "findings": list(findings),
        "proxy_mode": mode,
        "proxy_modes": {m: {"viable": True, "running": False} for m in cluster.MODES},
        "host": {"distribution": "Debian GNU/Linux 13 (trixie)", "kernel": kernel, "prepared_mode": prepared},
        "judged": JUDGED,
        "checks": [],
        "untested": "",
        **more,
    }


def warning(code, subject, **more):
    said = {"subject": subject, "message": f"About {subject}.", "fix": "f"}
    return {"code": code, "severity": "warning", **said, "blocks": False, **more}


def test_300_hosts_with_three_problems_fit_on_two_screens_although_each_words_them_differently():
    def host(i):
        kernel = f"6.12.{i % 11}"
        firewall = warning("firewall_blocks", f"10.0.0.{i}", blocks=True, fix="run:\nufw allow a\nufw allow b")
        return [
            {"unreachable": True, "msg": f"ssh: connect to host 10.0.0.{i} port 22: Connection timed out"},
            audit.examine(result(findings=[firewall], kernel=kernel), "iptables"),
            audit.examine(result(actions=[FORWARDING], kernel=kernel), "iptables"),
            audit.examine(result(kernel=kernel), "iptables"),
        ][min(i % 7, 3)]

    report = audit.report({f"node{i:03}": host(i) for i in range(300)})
    text = render.text(report)
    assert sum(1 + len(line) // 120 for line in text.splitlines()) <= 2 * 24, text
    assert "Fix: restore the connection" in text
    assert "Fix: run:\n    ufw allow a\n    ufw allow b\n" in text
    assert "net.ipv4.ip_forward is 0 and should be 1\n  Fix: run the playbook" in text
    assert "Kubernetes 1.34 (assumed), kubeadm, plugin calico, kube-proxy mode iptables\n" in text
    assert "300 hosts: 171 ready, 43 drifted, 43 blocked, 43 unreachable. 43 warnings." in text
    assert all(f"node{i:03}" in render.markdown(report) for i in range(0, 300, 7))


def test_the_worst_hosts_come_first_and_identical_ones_share_a_row():
    hosts = {f"a{i}": result() for i in range(3)}
    hosts |= {"fresh": result(actions=[FORWARDING], prepared=""), "moved": result(actions=[FORWARDING])}
    hosts |= {"z": result(findings=[warning("x", "y", blocks=True)])}
    report = audit.report({name: audit.examine(host, "iptables") for name, host in hosts.items()})
    rows = [line.split()[:3] for line in render.text(report).splitlines()[2:6]]
    assert rows == [["z", "1", "blocked"], ["moved", "1", "drifted"], ["fresh", "1", "never"], ["a[0:2]", "3", "ready"]]
    assert (report["hosts"]["fresh"]["status"], report["hosts"]["fresh"]["prepared"]) == ("drifted", False)


def answer(now, in_nftables=None):
    return audit.report({"a": audit.examine(now, "iptables", in_nftables)})["nftables"]


def test_the_move_to_nftables_counts_only_what_the_move_itself_brings():
    firewall, lost = warning("firewall_blocks", "ufw", blocks=True), warning("ipvs_conflict", "kube-vip")
    assert answer(result(findings=[firewall]), result(findings=[firewall], mode="nftables"))["answer"] == "yes"
    assert answer(result(), result(findings=[firewall], mode="nftables"))["answer"] == "no"
    assert "About kube-vip." in answer(result(), result(findings=[lost], mode="nftables"))["reasons"][0]
    assert answer(result(), result(findings=[{**lost, "severity": "info"}], mode="nftables"))["answer"] == "yes"


def test_the_move_to_nftables_considers_the_plugin():
    replaced = answer(result(mode="none", proxy_mode_reason="cilium replaces kube-proxy."))
    assert replaced["answer"] == "no"
    assert "cilium replaces kube-proxy" in replaced["reasons"][0]
    stays = answer(result(), result(mode="nftables", judged={**JUDGED, "dataplane": "iptables"}))
    assert "calico would stay on iptables" in stays["reasons"][1]


def test_the_last_line_says_what_was_not_tested():
    check = {"name": "cluster/pods-and-services", "outcome": "untested", "reason": "in use"}
    live = audit.examine(result(checks=[check], untested="Run the doctor."), "iptables")
    idle = audit.examine(result(), "iptables")

    def last_line(hosts, left_out=()):
        return render.text(audit.report(hosts, left_out)).splitlines()[-1]

    assert audit.report({"a": live})["hosts"]["a"]["checks"] == [check]
    assert last_line({"a": idle}) == "1 host: 1 ready."
    assert last_line({"a": live, "b": live}) == "2 hosts: 2 ready. Run the doctor."
    assert last_line({"a": live, "b": idle}, ["c"]) == "2 hosts: 2 ready. On a: Run the doctor. Left out: c."
    assert last_line({"a": idle, "b": {"unreachable": True, "msg": "no"}}).endswith("On b: Nothing was tested.")


@pytest.mark.parametrize(
    ("asked", "mode", "questions"),
    [
        ("nftables", "nftables", []),
        ("auto", "none", []),
        ("auto", "nftables", ["Which mode"]),
        ("ipvs", "ipvs", ["move to nftables"]),
        ("auto", "iptables", ["Which mode", "move to nftables"]),
    ],
)
def test_a_question_about_modes_appears_only_when_it_is_open(asked, mode, questions):
    host = audit.examine(result(mode=mode, prepared=mode, proxy_mode_reason=""), asked)
    text = render.text(audit.report({"a": host}))
    assert [question for question in ("Which mode", "move to nftables") if question in text] == questions


def test_a_pending_change_is_named_in_words():
    rule = {"kind": "firewall_rule", "name": "ufw: allow 10250/tcp", "before": None, "after": ""}
    text = render.text(audit.report({"a": audit.examine(result(actions=[rule]), "iptables")}))
    assert "On a: firewall rule ufw: allow 10250/tcp is missing" in text
