import pytest
from plugin_utils.audit import audit
from plugin_utils.role import cluster


def examined(mode, *, running=False, asked="auto", findings=()):
    result = {
        "failed": False,
        "ready": not findings,
        "actions": [],
        "findings": [{"subject": "s", "message": "m", "fix": "f", **finding} for finding in findings],
        "checks": [],
        "untested": "",
        "proxy_mode": mode,
        "proxy_modes": {m: {"viable": True, "running": running and m == mode} for m in cluster.MODES},
        "host": {"distribution": "Debian", "kernel": "6.12", "prepared_mode": mode},
    }
    return audit.examine(result, asked)


@pytest.mark.parametrize(
    ("hosts", "statuses"),
    [
        ([examined("nftables", running=True), examined("nftables")], ["ready", "ready"]),
        ([examined("nftables", running=True), examined("iptables")], ["ready", "drifted"]),
        ([examined("nftables"), examined("iptables")], ["blocked", "blocked"]),
        ([examined("nftables", asked="nftables"), examined("iptables", asked="iptables")], ["ready", "ready"]),
        ([examined("iptables", findings=[{"code": "x", "severity": "warning", "blocks": True}])], ["blocked"]),
        ([examined("iptables", findings=[{"code": "x", "severity": "info", "blocks": True}])], ["waived"]),
    ],
)
def test_the_audit_fails_what_the_role_would_change_or_refuse(hosts, statuses):
    report = audit.report({str(i): host for i, host in enumerate(hosts)})
    assert [host["status"] for host in report["hosts"].values()] == statuses
    assert audit.failing(report) == [str(i) for i, status in enumerate(statuses) if status in ("drifted", "blocked")]


def test_part_of_a_cluster_does_not_answer_for_it():
    hosts = {"a": examined("iptables")}
    whole, part = audit.report(hosts), audit.report(hosts, ["b"])
    assert (whole["auto"]["answer"], whole["nftables"]["answer"]) == ("iptables", "yes")
    assert (part["auto"]["answer"], part["nftables"]["answer"]) == ("unknown", "unknown")
    assert (part["auto"]["among_examined"], part["nftables"]["among_examined"]) == ("iptables", "yes")
    assert part["nftables"]["not_examined"] == ["b"]
    assert part["nftables"]["reasons"][-1] == "Not examined: b."
