"""The words of a switch: its plan, its progress and its end."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..names import count, names
from .plan import Plan

Outcome = Mapping[str, Any]

_FAILURES = {
    "not_stopped": "the old kube-proxy did not stop within {limit} s; is kubelet running?",
    "not_started": "no kube-proxy started within {limit} s",
    "exited": "kube-proxy exited after its start in {mode} mode",
    "cannot_write": "kube-proxy cannot write its rules in {mode} mode",
    "other_mode": "kube-proxy runs in {running} mode, not in {mode} mode",
    "not_synced": "kube-proxy wrote no rules within {limit} s; if it is only slow, raise kube_netprep_switch_timeout",
}
_KUBESPRAY_NAMES = {
    "mode": "kube_proxy_mode",
    "nodePortAddresses": "kube_proxy_nodeport_addresses",
    "ipvs.strictARP": "kube_proxy_strict_arp",
    "ipvs.excludeCIDRs": "kube_proxy_exclude_cidrs",
    "ipvs.scheduler": "kube_proxy_scheduler",
}
_SHOWN_BATCHES = 12


def failure(outcome: Outcome, mode: str, limit: float) -> str:
    return _FAILURES[outcome["state"]].format(mode=mode, limit=f"{limit:g}", running=outcome["running"])


def plan(
    planned: Plan, settings: Mapping[str, Any], open_connections: Mapping[str, int], *, drain: bool
) -> Iterator[str]:
    old, new, action = planned["old"], planned["new"], planned["action"]
    yield {
        "start": f"Plan: switch kube-proxy from {old} to {new} mode on {count(len(planned['hosts']), 'node')}.",
        "resume": f"Plan: go on with the interrupted switch from {old} to {new} mode.",
        "back": f"Plan: undo the interrupted switch to {new} mode, and go back to {old} mode.",
        "pin": f"Plan: kube-proxy runs in {new} mode by default. Write that into its ConfigMap, so that it stays.",
        "none": f"kube-proxy runs in {new} mode on every node. There is nothing to do.",
        "manual": f"kube-proxy runs in {old} mode. Under k3s and RKE2 you make the switch to {new} mode yourself.",
    }[action]
    if action == "start":
        yield "  ConfigMap kube-proxy: " + ", ".join(_assignments(settings))
    batches = [names(batch, 5) for batch in planned["batches"]]
    if batches:
        more = [f"{len(batches) - _SHOWN_BATCHES} more batches"] * (len(batches) > _SHOWN_BATCHES)
        yield "  Order: " + ", then ".join(batches[:_SHOWN_BATCHES] + more) + "."
        yield f"  Each node is {'drained, ' * drain}moved while new connections to Services wait, and tested."
    if open_connections and action != "none":
        busiest = sorted(open_connections.items(), key=lambda item: (-item[1], item[0]))
        listed = ", ".join(f"{host} {number}" for host, number in busiest)
        yield f"  Leaving ipvs mode resets the open connections to Services. Open now: {listed}."
        if not drain and action != "manual":
            yield "  To move each node's pods away first, add -e kube_netprep_switch_drain=true."


def manual_steps(mode: str, installer: str, config: Mapping[str, Any]) -> Iterator[str]:
    yield "  1. Run kube_netprep.node.prepare."
    # The other keys, such as node-ip, are one node's own.
    arguments = json.dumps(config.get("kube-proxy-arg", [f"proxy-mode={mode}"]))
    yield f"  2. Add this to kube-proxy-arg in /etc/rancher/{installer}/config.yaml on every node: {arguments}"
    yield f"  3. Node by node, the servers last: drain it, restart {installer}, and run kube_netprep.node.doctor."
    yield f"  4. When all run in {mode} mode, run kube_netprep.node.prepare with -e kube_netprep_remove_stale=true."


def progress(node: str, mode: str, outcome: Outcome) -> str:
    if not outcome["restart"]:
        return f"{node}: runs in {mode} mode."
    held = f"{count(outcome['held'], 'packet')} held" if outcome["holding"] else "nothing could be held"
    reset = f", {count(outcome['reset'], 'open connection')} reset" * bool(outcome["reset"])
    return f"{node}: now in {mode} mode after {outcome['restart']:.1f} s, {held}{reset}."


def success(planned: Plan, outcomes: Mapping[str, Outcome], settings: Mapping[str, Any]) -> Iterator[str]:
    yield f"kube-proxy now runs in {planned['new']} mode on {names(list(planned['hosts']))}."
    if waits := [outcome["gap"] for outcome in outcomes.values() if outcome["held"]]:
        yield f"  New connections were held for at most {max(waits):.1f} s, and went through with their next try."
    elif outcomes and all(outcome["holding"] for outcome in outcomes.values()):
        yield "  No connection had to wait."
    if reset := sum(outcome["reset"] for outcome in outcomes.values()):
        yield f"  Leaving ipvs mode reset {count(reset, 'open connection')}."
    kept = {_KUBESPRAY_NAMES[key]: value for key, value in settings.items() if key in _KUBESPRAY_NAMES}
    yield "  Keep this in the inventory, where our playbooks and kubespray read it: " + ", ".join(_assignments(kept))
    yield "  kubeadm upgrade keeps the ConfigMap. If you give kubeadm a KubeProxyConfiguration, set " + ", ".join(
        _assignments(settings)
    )


def plugin_notes(mode: str, plugin: str, dataplane: str) -> Sequence[str]:
    """Say what the network plugin must be told. Its objects are not ours to change."""
    if dataplane in ("iptables", "nftables") and (mode == "nftables") != (dataplane == "nftables"):
        other = "nftables" if mode == "nftables" else "iptables"
        return [
            f"  {plugin} was prepared for {dataplane}, and is not changed. "
            f"If you later move it to {other} too, set kube_netprep_network_dataplane."
        ]
    return []


def _assignments(settings: Mapping[str, Any]) -> list[str]:
    return [f"{key}: {value if isinstance(value, str) else json.dumps(value)}" for key, value in settings.items()]
