import random

import pytest
from plugin_utils.role import cluster

DEBIAN = {"picks": "iptables"}
ENTERPRISE = {"picks": "nftables"}
NO_NFTABLES = {**DEBIAN, "obstacles": {"nftables": "the kernel is too old"}}
NO_IPTABLES = {**ENTERPRISE, "obstacles": {"iptables": "no xt_comment"}}


def decide(*sightings):
    return cluster.decide({f"h{i}": sighting for i, sighting in enumerate(sightings)}).mode


@pytest.mark.parametrize(
    ("sightings", "mode"),
    [
        ([DEBIAN, DEBIAN], "iptables"),
        ([DEBIAN, ENTERPRISE], "nftables"),
        ([NO_NFTABLES, ENTERPRISE], "iptables"),
        ([{**DEBIAN, "prepared": "iptables"}, ENTERPRISE], "iptables"),
        ([{**DEBIAN, "prepared": "none"}, ENTERPRISE], "nftables"),
        ([{"prepared": "nftables"}, {"running": "ipvs", "prepared": "nftables"}], "ipvs"),
        ([{"asked": "nftables"}, {"asked": "auto", "prepared": "iptables"}], "nftables"),
    ],
)
def test_decisions(sightings, mode):
    assert decide(*sightings) == mode


@pytest.mark.parametrize(
    ("sightings", "said"),
    [
        ([NO_IPTABLES, NO_NFTABLES, NO_NFTABLES], "iptables on h0: no xt_comment\n- nftables on h1, h2: the kernel"),
        ([{"running": "iptables"}, NO_IPTABLES], "running on h0, but not every host can run it.\n- iptables on h1"),
        ([{"running": "ipvs"}, {"running": "nftables"}], "ipvs is running on h0\n- nftables is running on h1"),
        ([{"prepared": "ipvs"}, {"prepared": "nftables"}], "ipvs was last prepared on h0"),
        ([{"running": "ipvs"}, {"asked": "nftables"}], "nftables is set for h1"),
    ],
)
def test_refusals(sightings, said):
    with pytest.raises(cluster.NoCommonModeError, match=said):
        decide(*sightings)


def test_a_decision_suits_all_ignores_order_and_holds_once_applied():
    rng, decided = random.Random(1), 0
    for _ in range(2000):
        fleet = [
            {
                **rng.choice([DEBIAN, ENTERPRISE, NO_NFTABLES, NO_IPTABLES]),
                "running": rng.choice([*cluster.MODES, *[""] * 20]),
                "prepared": rng.choice([*cluster.MODES, *[""] * 10]),
            }
            for _ in range(rng.randint(1, 5))
        ]
        try:
            mode = decide(*fleet)
        except cluster.NoCommonModeError:
            continue
        decided += 1
        assert all(mode not in host.get("obstacles", {}) and host["running"] in ("", mode) for host in fleet)
        rng.shuffle(fleet)
        assert decide(*fleet) == mode
        assert decide({**fleet[0], "prepared": mode}, *fleet[1:]) == mode
    assert decided > 500


@pytest.mark.parametrize("size", [1, 3, 10])
def test_a_batch_shares_the_other_hosts_evenly(size):
    hosts = [f"h{i}" for i in range(10)]
    shares = [cluster.share(hosts, hosts[:size], host) for host in hosts[:size]]
    assert sorted(host for share in shares for host in share) == hosts[size:]
    assert max(map(len, shares)) - min(map(len, shares)) <= 1
