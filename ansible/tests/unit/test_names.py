import random
import re

from ansible.plugins.inventory import detect_range, expand_hostname_range
from plugin_utils.names import names


def test_consecutive_hosts_become_a_range():
    assert names(["n10", "db", "n9", "n8", "n01", "n02", "n12"]) == "db, n01, n02, n[8:10], n12"
    assert names([f"n{i:03}" for i in range(300) if i != 7], limit=1) == "n[000:006] and 292 more"


def test_ansible_expands_the_ranges_to_the_same_hosts():
    rng = random.Random(1)
    for _ in range(500):
        pool = [form.format(i) for form in ("n{}", "n{:02}", "10.0.0.{}", "w{}.example") for i in range(5, 13)]
        hosts = list(set(rng.sample(pool, 20)))
        entries = re.split(", ", names(hosts))
        expanded = [host for e in entries for host in (expand_hostname_range(e) if detect_range(e) else [e])]
        assert sorted(expanded) == sorted(hosts)
