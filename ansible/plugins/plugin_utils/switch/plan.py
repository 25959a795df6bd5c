"""Decides from what a cluster holds where a run is to take it, and in which order."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from ansible.errors import AnsibleActionFail

from ..names import group, names
from ..values import word
from . import objects
from .objects import Object, Record

MODES = ("iptables", "ipvs", "nftables")


class Plan(TypedDict):
    # start, resume, back, pin (the mode runs, but the ConfigMap leaves it to the default), none, or manual (k3s, RKE2).
    action: str
    old: str
    new: str
    # Each node's inventory host, or the empty text where the play has none for it.
    hosts: dict[str, str]
    batches: list[list[str]]


def batch_size(value: object, nodes: int) -> int:
    match = re.fullmatch(r"([1-9][0-9]{0,5}) *(%?)", word(value))
    if not match or (match[2] and int(match[1]) > 100):
        raise AnsibleActionFail(
            f"value of kube_netprep_switch_batch must be a number of nodes or a share from 1% to 100%, got: {value}"
        )
    return max(1, math.floor(nodes * int(match[1]) / 100)) if match[2] else int(match[1])


def in_batches(nodes: Sequence[str], size: int) -> list[list[str]]:
    return [list(nodes[first : first + size]) for first in range(0, len(nodes), size)]


def order(nodes: Sequence[Object], size: int) -> list[list[str]]:
    """Return one worker, the other workers, and then the control plane. What was moved before is tested first."""
    moved, workers, control_plane = [], [], []
    for node in nodes:
        labels, name = node["metadata"].get("labels", {}), node["metadata"]["name"]
        if objects.LABEL in labels:
            moved.append(name)
        elif "node-role.kubernetes.io/control-plane" in labels:
            control_plane.append(name)
        else:
            workers.append(name)
    first = moved or workers[:1] or control_plane[:1]
    rest = ([name for name in part if name not in first] for part in (workers, control_plane))
    # The control plane goes one by one, since a drain of several could leave the cluster without its API.
    return [first, *in_batches(next(rest), size), *in_batches(next(rest), 1)] if first else []


def hosts_of(nodes: Sequence[Object], evidence: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    """Find each node's host by its address, or else by its name."""
    by_address = group((address, host) for host, seen in evidence.items() for address in seen["addresses"])
    by_name = group((seen["hostname"].lower(), host) for host, seen in evidence.items())
    hosts = {}
    for node in nodes:
        name = node["metadata"]["name"]
        candidates = (*(by_address.get(found, []) for found in objects.primary_addresses(node)), by_name.get(name, []))
        hosts[name] = next((found[0] for found in candidates if len(found) == 1), "")
    return hosts


def direction(wanted: str, configured: str, running: Mapping[str, str], record: Record | None) -> tuple[str, str, str]:
    """Return the action, and the old and the new mode of the switch that it is about."""
    if record and (wanted == record["new"] or configured != record["new"]):
        if wanted not in (record["old"], record["new"]):
            raise AnsibleActionFail(
                f"A switch from {record['old']} to {record['new']} was interrupted. "
                f"Fix: run again with kube_proxy_mode set to one of these two, and only then move to {wanted}."
            )
        return "resume" if wanted == record["new"] else "back", record["old"], record["new"]
    if record:
        # Only the handing back of the pods is left of that switch, so this is a new one.
        return "start", record["new"], wanted
    modes = group((mode or "no mode", host) for host, mode in running.items())
    if len(modes) != 1 or not set(modes) <= {configured} | (set() if configured else set(MODES)):
        found = "; ".join(f"{mode} on {names(hosts)}" for mode, hosts in modes.items())
        raise AnsibleActionFail(
            f"kube-proxy's ConfigMap has the mode {configured or 'unset'}, "
            f"but kube-proxy reports {found or 'nothing'}. "
            "Fix: make them agree, and run kube_netprep.node.doctor where one does not answer."
        )
    (old,) = modes
    return "start" if old != wanted else "none" if configured else "pin", old, wanted
