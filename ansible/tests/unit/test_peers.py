import random
from ipaddress import ip_network

from plugin_utils.role import peers


def test_merged_networks_hold_exactly_the_addresses():
    rng = random.Random(1)
    pool = [f"192.0.2.{i}" for i in range(32)] + [f"2001:db8::{i:x}" for i in range(1, 32)]
    for _ in range(200):
        addresses = rng.sample(pool, rng.randint(1, 50))
        merged = peers.merged(addresses)
        assert {str(address) for network in merged for address in ip_network(network)} == set(addresses)
        assert [one for one in pool if not peers.refusing({"host": merged}, [one])] == sorted(addresses, key=pool.index)
