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
        **more,
    }


def warning(code, subject, **more):
    return {"code": code, "severity": "warning", "subject": subject, "message": f"About {subject}.", "fix": "f", **more}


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
