"""Finds the addresses of the cluster's nodes, for the option cluster_nodes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from ipaddress import collapse_addresses, ip_address, ip_network
from typing import Any

from ansible.errors import AnsibleActionFail, AnsibleError

from .. import findings
from ..findings import Finding
from ..inventory import catalog, inventory
from ..names import names
from ..values import Options, Result, Variables, flag, items, resets
from . import auto, cluster
from .action import RoleAction

_WITNESSES = 3
# Without manage_firewall every host reads the others' variables by itself, and that grows with the square.
_LARGEST_UNMANAGED = 32


def are_wanted(options: Options) -> bool:
    return flag(options.get("manage_firewall")) and not items(options.get("cluster_nodes")) and not resets(options)


def plan(action: RoleAction) -> Result:
    """Read what addresses the inventory has, and share out the hosts that must be asked."""
    if not action.hosts_in_step:
        raise AnsibleActionFail(
            "Finding the nodes needs the hosts in step: use the linear strategy, or set cluster_nodes."
        )
    if auto.of_earlier_batch(action, "kube_netprep_peers_found"):
        return {"known": {}, "looks": {}}
    hosts = _cluster(action)
    known = {host: _in_inventory(action, host) for host in hosts}
    _as_list(known)
    # A few hosts outside the play show whether the rest of the cluster admits those in it.
    outside = _outside(action, hosts)
    witnesses = sorted(outside, key=lambda host: host not in action.layout.control_plane)[:_WITNESSES]
    asked = [host for host in hosts if not known[host] or host in witnesses]
    hostvars = action.variables["hostvars"]
    lookers = [host for host in action.variables["ansible_play_batch"] if auto.survey_of(hostvars[host]).get("peers")]
    looks = {host: [host] * (host in asked) + cluster.share(asked, lookers, host) for host in lookers}
    return {"known": known, "looks": looks}


def look(action: RoleAction, host: str) -> Result:
    """Ask the host that the task is delegated to for its addresses, and whom its firewall admits."""
    _, result = action.ask(action.delegated_variables(host))
    if "node_addresses" not in result:
        return {"msg": result["msg"]}
    reachable_at = _with_access_addresses(action.rendered_of(host), result["node_addresses"])
    return {"addresses": reachable_at, "admits": result.get("admitted_nodes", [])}


def gather(action: RoleAction) -> Result:
    """Put together what the inventory and the hosts said."""
    if earlier := auto.of_earlier_batch(action, "kube_netprep_peers_found"):
        return {"found": earlier}
    planned = action.variables["kube_netprep_peer_plan"]
    answers: dict[str, Result] = {}
    for looker, hosts in planned["looks"].items():
        if hosts:
            answers.update(auto.items_of(action.variables["hostvars"][looker]["kube_netprep_peer_looks"], hosts))
    addresses = {host: known or answers.get(host, {}).get("addresses", []) for host, known in planned["known"].items()}
    unseen = [host for host, found in addresses.items() if not found]

    outside = _outside(action, list(addresses))
    admitting = {host: answers[host]["admits"] for host in outside if answers.get(host, {}).get("admits")}
    strangers = {host: refusing(admitting, found) for host, found in addresses.items() if host not in outside}
    # Without groups that say so, a host outside the play's pattern may be a node as well.
    uncertain = action.layout.cluster_of(action.host) is None and len(addresses) < len(action.layout.groups["all"])
    found = {
        "nodes": _as_list(addresses),
        "partial": bool(unseen),
        "uncertain": uncertain,
        "unseen": unseen,
        "why": str(answers.get(unseen[0], {}).get("msg", "it has no default route")) if unseen else "",
        "refused_by": {host: refusers for host, refusers in strangers.items() if refusers},
    }
    return {"found": {**found, "play": action.play_id, "by": action.host}}


def with_nodes(action: RoleAction, options: Options) -> tuple[Options, list[Finding]]:
    """Return the options with cluster_nodes filled in where it can be, and the warnings that go with it."""
    if are_wanted(options):
        gathered = action.variables.get("kube_netprep_peers", {})
        if not (found := gathered.get("found")):
            raise AnsibleActionFail(f"The addresses of the cluster's nodes were not found. {gathered.get('msg', '')}")
        partial = found["partial"] or flag(options.get("cluster_nodes_partial"), default=found["uncertain"])
        filled = {**options, "cluster_nodes": found["nodes"], "cluster_nodes_partial": partial}
        return filled, list(_warnings(action.host, found))
    if "node_address" in options and "cluster_nodes" not in options and not resets(options):
        hosts = action.layout.cluster_of(action.host) or []
        known = [_in_inventory(action, host) for host in hosts] if len(hosts) <= _LARGEST_UNMANAGED else []
        if known and all(known):
            # Merged into a network, a node that the firewall blocks would hide behind one that it admits.
            nodes = sorted({address for found in known for address in found})
            # No host was asked. A node in use may manage its firewall by its record, and must then drop nobody.
            return {"cluster_nodes_partial": True, **options, "cluster_nodes": nodes}, []
    return options, []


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
    return [
        host
        for host, networks in admitting.items()
        if not all(any(ip_address(str(one)) in ip_network(str(network)) for network in networks) for one in addresses)
    ]


def _warnings(host: str, found: Result) -> Iterator[Finding]:
    if found["unseen"]:
        yield findings.for_module(
            "peer_not_seen",
            "cluster_nodes",
            f"The address of {names(found['unseen'], 5)} is not known, so the firewall keeps every node that it "
            f"admitted before and may not admit these. {found['unseen'][0]} said: {found['why'].strip()}",
            "run again when they answer, or give each its address in the inventory variable ip.",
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
        variables = action.rendered_of(host)
        return _with_access_addresses(
            variables, inventory.node_addresses(host, variables, action.layout, action.rendered_of)
        )
    except (AnsibleError, ValueError):
        # The host's own task reports what is wrong with its variables.
        return []


def _with_access_addresses(variables: Variables, own: list[str]) -> list[str]:
    """Behind NAT, kubespray's nodes know each other by access_ip, and packets may come from either address."""
    versions = {ip_address(address).version for address in own}
    stacks_on = {"ipv4_stack": 4 in versions, "ipv6_stack": 6 in versions}
    return own + inventory.addresses(variables, "access_ip", stacks_on)
