"""The findings about pod traffic: inside a tunnel, or with pod addresses on the wire."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping

from ..names import group, names
from . import scopes
from .evidence import Evidence, Trial
from .model import Finding, Pair, finding, stacks

# Pod addresses without a tunnel are judged as one more kind of tunnel.
ROUTED = "pods"
_SEGMENTATION = {"ipip": ("tx-ipxip4-segmentation",)}
_UDP_SEGMENTATION = ("tx-udp_tnl-segmentation", "tx-udp_tnl-csum-segmentation")

# By kind of tunnel and IP stack, what failed for each pair that could be judged.
Verdicts = dict[tuple[str, str], dict[Pair, list[str]]]


def verdicts(evidence: Evidence) -> Verdicts:
    trials = {(trial.pair, trial.stack): trial for trial in evidence.trials}
    judged: Verdicts = defaultdict(dict)
    for (pair, stack), trial in trials.items():
        if trial.outcome.get("sent_pods"):
            judged[ROUTED, stack][pair] = [] if evidence.heard(pair, stack, ROUTED) else [ROUTED]
        for kind in trial.target["tunnels"]:
            if all(_had_a_chance(trials.get((way, stack)), kind, evidence) for way in (pair, pair[::-1])):
                judged[kind, stack][pair] = trial.outcome.get("broken", {}).get(kind, [])
    return judged


def _had_a_chance(trial: Trial | None, kind: str, evidence: Evidence) -> bool:
    """A tunnel whose port is blocked, or that could not be set up, has its finding already."""
    return (
        trial is not None
        and trial.outcome["answered"]
        and not any(loss.service["tunnel"] == kind for loss in trial.losses)
        and not trial.has_gap(f"tunnel/{kind}")
        and not evidence.heard(trial.pair, trial.stack, f"unmet {kind}")
    )


def findings(judged: Verdicts, evidence: Evidence) -> Iterator[Finding]:
    causes: dict[tuple[str, scopes.Scope], dict[str, set[str]]] = defaultdict(dict)
    for (kind, stack), results in judged.items():
        for scope, pairs in scopes.explain({pair for pair, failed in results.items() if failed}, set(results)):
            causes[kind, scope][stack] = {symptom for pair in pairs for symptom in results[pair]}
    for (kind, scope), symptoms in causes.items():
        where = scope.words + evidence.over(symptoms)
        if kind == ROUTED:
            message = f"The network drops packets with pod addresses {where}, and the plugin uses no tunnel there."
            fix = (
                "Turn off the source and destination check, or port security, for the nodes' NICs, and allow the pod "
                "subnets in the security group. Or let the plugin use a tunnel between all nodes."
            )
            yield finding("tunnel_broken", scope.hosts, message, fix)
        else:
            yield _broken(kind, where, scope.hosts, symptoms, evidence)


def _broken(
    kind: str, where: str, hosts: tuple[str, ...], symptoms: Mapping[str, set[str]], evidence: Evidence
) -> Finding:
    failed = set.union(*symptoms.values())
    if "udp" in failed:
        what = f"{'Nothing passes' if 'tcp' in failed else 'UDP does not pass'} inside the {kind} tunnel {where}, "
        what += "although a plain packet to the tunnel arrives."
    else:
        what = f"{'TCP' if 'tcp' in failed else 'A full-sized TCP transfer'} does not pass inside the {kind} tunnel "
        what += f"{where}, although UDP does."
    nics = {host: stacks(evidence.members[host])[min(symptoms)]["nic"] for host in hosts}
    described = group(
        (
            f"{nic['name']} (driver {nic['driver'] or 'unknown'}"
            + "".join(f", {name} {'on' if on else 'off'}" for name, on in nic["offloads"].items())
            + ")",
            host,
        )
        for host, nic in nics.items()
    )
    offloaded = any(on for nic in nics.values() for on in nic["offloads"].values())
    message = f"{what} That is how broken tunnel offload shows{'' if offloaded else ', but none is on'}. "
    message += " ".join(f"The NIC of {names(on)} is {nic}." for nic, on in list(described.items())[:3])

    inspection = "for a firewall on the way that inspects the inside of tunnels."
    fix = f"Look {inspection}"
    suspects = [*_SEGMENTATION.get(kind, _UDP_SEGMENTATION), *(["tx-checksum-ip-generic"] if "udp" in failed else [])]
    for host, nic in nics.items():
        if on := [name for name in suspects if nic["offloads"].get(name)]:
            command = shlex.join(["ethtool", "-K", nic["name"], *(word for name in on for word in (name, "off"))])
            fix = (
                "Turn the offload off, which costs some throughput, and test again. If that helps, make it last over "
                f"a reboot. If not, look {inspection} On {host}: {command}"
            )
            break
    return finding("tunnel_broken", hosts, message, fix)
