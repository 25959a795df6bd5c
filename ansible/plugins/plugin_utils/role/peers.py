"""Finds the addresses of the cluster's nodes, for the options cluster_nodes and etcd_clients."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from ipaddress import collapse_addresses, ip_address, ip_network
from typing import Any

from ansible.errors import AnsibleActionFail, AnsibleError

from .. import findings
from ..findings import Finding
from ..inventory import catalog, inventory
from ..inventory.tunnel_interface import NODE_ADDRESS
from ..names import names
from ..values import Options, Result, flag, items, resets, word
from . import auto
from .action import RoleAction

_WITNESSES = 3
# Up to this many hosts, each may read the others' variables, and one may ask all that the play leaves out.
_SMALL_CLUSTER = 32
# Every host admits much the same networks.
_network = cache(ip_network)


def are_wanted(options: Options) -> bool:
    return flag(options.get("manage_firewall")) and not items(options.get("cluster_nodes")) and not resets(options)


def plan(action: RoleAction) -> Result:
    """Read what addresses the inventory has, and share out the hosts that must be asked."""
    if not action.hosts_in_step:
        raise AnsibleActionFail(
            "Finding the nodes needs the hosts in step: use the linear strategy, or set cluster_nodes."
        )
    if auto.of_earlier_batch(action, "kube_netprep_peers_found"):
        return {"looks": {}}
    hosts = _cluster(action)
    known = {host: _in_inventory(action, host) for host in hosts}
    _as_list(known)
    asked, is_all = _to_ask(action, known)
    hostvars = action.variables["hostvars"]
    lookers = [host for host in action.variables["ansible_play_batch"] if auto.survey_of(hostvars[host]).get("peers")]
    looking = set(lookers)
    others = [host for host in hosts if host in asked and host not in looking]
    looks = {host: [host] * (host in asked) + others[i :: len(lookers)] for i, host in enumerate(lookers)}
    return {"known": known, "looks": looks, "is_all": is_all}


def _to_ask(action: RoleAction, known: Mapping[str, Sequence[str]]) -> tuple[set[str], bool]:
    """Return the hosts to ask, and whether they are all that could have an address which the inventory lacks."""
    outside = _outside(action, list(known))
    # A few hosts outside the play show whether the rest of the cluster admits those in it.
    witnesses = sorted(outside, key=lambda host: host not in action.layout.control_plane)[:_WITNESSES]
    asked = {host for host, addresses in known.items() if not addresses}.union(witnesses)
    # Only a host can tell which address its tunnel takes, unless that is the node's own.
    node = next(filter(action.layout.is_node, action.variables["ansible_play_batch"]), None) or next(iter(known))
    interface = _tunnel_interface(action, node)
    if interface == NODE_ADDRESS:
        return asked, True
    if interface or len(outside) <= _SMALL_CLUSTER:
        return set(known), True
    return asked.union(set(known).difference(outside)), asked.issuperset(outside)


def _tunnel_interface(action: RoleAction, host: str) -> str:
    try:
        return word(action.host_options(action.variables_of(host)).get("tunnel_interface"))
    except AnsibleError:
        # The host's own task reports what is wrong with its variables.
        return ""


def look(action: RoleAction, host: str) -> Result:
    """Ask the host that the task is delegated to for its addresses, and whom its firewall admits."""
    __, result = action.ask(action.delegated_variables(host))
    if "node_addresses" not in result:
        return {"msg": result["msg"]}
    own = result["node_addresses"]
    addresses = [*own, *result["tunnel_addresses"], *_outer_addresses(action, host, own)]
    is_outside = host not in action.variables["ansible_play_hosts_all"]
    return {"addresses": addresses, "admits": result["admitted_nodes"] if is_outside else []}


def gather(action: RoleAction) -> Result:
    """Put together what the inventory and the hosts said."""
    if earlier := auto.of_earlier_batch(action, "kube_netprep_peers_found"):
        return {"found": earlier}
    planned = action.variables["kube_netprep_peer_plan"]
    # The audit goes on after a failure.
    if planned.get("failed"):
        raise AnsibleActionFail(planned["msg"])
    answers: dict[str, Result] = {}
    for looker, hosts in planned["looks"].items():
        if hosts:
            answers.update(auto.items_of(action.variables["hostvars"][looker]["kube_netprep_peer_looks"], hosts))
    addresses = {
        host: [*known, *answers.get(host, {}).get("addresses", [])] for host, known in planned["known"].items()
    }
    unseen = [host for host, found in addresses.items() if not found]
    silent = [host for host, answer in answers.items() if "addresses" not in answer and addresses[host]]

    outside = set(_outside(action, list(addresses)))
    admitting = {host: answer["admits"] for host, answer in answers.items() if answer.get("admits")}
    strangers = {host: refusing(admitting, found) for host, found in addresses.items() if host not in outside}
    clients = inventory.etcd_clients(action.host, action.rendered, action.layout, action.rendered_of)
    found = {
        "nodes": _as_list(addresses),
        "etcd_clients": _as_list({host: addresses.get(host, []) for host in clients}),
        "partial": bool(unseen or silent) or not planned["is_all"],
        # Without groups that say so, a host outside the play's pattern may be a node as well.
        "uncertain": action.layout.cluster_of(action.host) is None
        and len(addresses) < len(action.layout.groups["all"]),
        "unseen": unseen,
        "silent": silent,
        "why": {h: str(answers.get(h, {}).get("msg", "it has no default route")) for h in unseen[:1] + silent[:1]},
        "refused_by": {host: refusers for host, refusers in strangers.items() if refusers},
    }
    return {"found": {**found, "play": action.play_id, "by": action.host}}


def with_nodes(action: RoleAction, options: Options) -> tuple[Options, list[Finding]]:
    """Return the options with cluster_nodes and etcd_clients filled in where they can be, and the findings."""
    if not are_wanted(options):
        return with_inventory_addresses(action, options), []
    gathered = action.variables.get("kube_netprep_peers", {})
    if not (found := gathered.get("found")):
        raise AnsibleActionFail(f"The addresses of the cluster's nodes were not found. {gathered.get('msg', '')}")
    partial = found["partial"] or flag(options.get("cluster_nodes_partial"), default=found["uncertain"])
    filled = {**options, "cluster_nodes": found["nodes"], "cluster_nodes_partial": partial}
    if _lacks_etcd_clients(options) and found["etcd_clients"]:
        filled["etcd_clients"] = found["etcd_clients"]
    return filled, list(_warnings(action.host, found, options))


def with_inventory_addresses(action: RoleAction, options: Options) -> Options:
    """Fill in each of the two lists for which the inventory has every address. No host is asked."""
    if "node_address" not in options:
        return options
    filled = dict(options)
    if "cluster_nodes" not in options and (nodes := _all_known(action, action.layout.cluster_of(action.host) or [])):
        # A node in use may manage its firewall by its record, and must not drop the addresses of the tunnels then.
        filled = {"cluster_nodes_partial": True, **filled, "cluster_nodes": nodes}
    if _lacks_etcd_clients(options):
        clients = inventory.etcd_clients(action.host, action.rendered, action.layout, action.rendered_of)
        if addresses := _all_known(action, clients):
            filled["etcd_clients"] = addresses
    return filled


def _lacks_etcd_clients(options: Options) -> bool:
    return "etcd" in map(word, items(options.get("node_roles"))) and not word(options.get("etcd_clients"))


def _all_known(action: RoleAction, hosts: Sequence[str]) -> list[str]:
    known = [_in_inventory(action, host) for host in hosts] if len(hosts) <= _SMALL_CLUSTER else []
    # Merged into a network, a node that the firewall blocks would hide behind one that it admits.
    return sorted({address for found in known for address in found}) if all(known) else []


def merged(addresses: Iterable[str]) -> list[str]:
    """Return the fewest networks that hold exactly these addresses, since the module limits the length of a list."""
    networks: list[Any] = [ip_network(str(address)) for address in addresses]
    by_stack = ([network for network in networks if network.version == version] for version in (4, 6))
    return [str(network) for stack in by_stack for network in collapse_addresses(stack)]


def _as_list(addresses: Mapping[str, Sequence[str]]) -> list[str]:
    networks = merged(address for of_host in addresses.values() for address in of_host)
    if len(networks) > catalog.MAX_ITEMS:
        raise AnsibleActionFail(
            f"The cluster's {len(addresses)} hosts make a list of {len(networks)} addresses and networks, and a "
            f"firewall is given at most {catalog.MAX_ITEMS}. "
            "Fix: set kube_netprep_cluster_nodes to the networks that hold the nodes."
        )
    return networks


def refusing(admitting: Mapping[str, Sequence[str]], addresses: Sequence[str]) -> list[str]:
    """Return the hosts whose admitted networks lack one of the addresses."""
    parsed = [ip_address(str(address)) for address in addresses]
    return [
        host
        for host, networks in admitting.items()
        if not all(any(one in _network(str(network)) for network in networks) for one in parsed)
    ]


def _warnings(host: str, found: Result, options: Options) -> Iterator[Finding]:
    # The inventory has the address of a silent host. It matters only for a removal, or for a tunnel of its own.
    matters = flag(options.get("remove_stale")) or word(options.get("tunnel_interface")) not in ("", NODE_ADDRESS)
    if unseen := found["unseen"] or (found["silent"] if matters else []):
        yield findings.for_module(
            "peer_not_seen",
            "cluster_nodes",
            f"Not every address of {names(unseen, 5)} is known, so the firewall keeps every node that it "
            f"admitted before and may not admit these. {unseen[0]} said: {found['why'][unseen[0]].strip()}",
            "run again when they answer, or list the nodes in cluster_nodes.",
        )
    if refusers := found["refused_by"].get(host):
        finding = findings.for_module(
            "node_not_admitted",
            host,
            f"The firewall on {names(refusers)} does not admit {host} yet. "
            "The same is likely on the other nodes that this play leaves out.",
            "prepare the whole cluster, without --limit.",
        )
        yield {**finding, "blocks": True}


def _cluster(action: RoleAction) -> list[str]:
    if (hosts := action.layout.cluster_of(action.host)) is not None:
        return hosts
    scope = action.scope()
    return scope.near() + scope.rest


def _outside(action: RoleAction, hosts: Sequence[str]) -> list[str]:
    playing = set(action.variables["ansible_play_hosts_all"])
    return [host for host in hosts if host not in playing]


def _in_inventory(action: RoleAction, host: str) -> list[str]:
    """Return the host's addresses, if the inventory has one for each of its IP stacks."""
    try:
        own = inventory.node_addresses(host, action.rendered_of(host), action.layout, action.rendered_of)
        return own + _outer_addresses(action, host, own)
    except (AnsibleError, ValueError):
        # The host's own task reports what is wrong with its variables.
        return []


def _outer_addresses(action: RoleAction, host: str, own: Sequence[str]) -> list[str]:
    """Return the addresses by which the nodes know a host behind NAT. Packets may come from these or from its own."""
    variables, versions = action.rendered_of(host), {ip_address(address).version for address in own}
    access = inventory.addresses(variables, "access_ip", {"ipv4_stack": 4 in versions, "ipv6_stack": 6 in versions})
    external = inventory.external_addresses(host, variables, action.layout, action.rendered_of) or []
    try:
        return access + [str(one) for one in map(ip_address, map(word, external)) if one.version in versions]
    except ValueError as error:
        raise AnsibleActionFail(f"node-external-ip must hold IP addresses: {error}") from None
