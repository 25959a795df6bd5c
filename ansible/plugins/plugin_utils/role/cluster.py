"""Decides one kube-proxy mode for a cluster from what its hosts report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypedDict

from .. import findings
from ..findings import Finding
from ..names import group, names
from ..values import Result

MODES = ("iptables", "ipvs", "nftables")
NO_PROXY = "none"
_NEEDS_CONFIG = "mode_needs_config"
_WITNESSES = 3


class Sighting(TypedDict, total=False):
    """The little that a decision needs of one host. One that could not be looked at has only an error."""

    error: str
    asked: str
    picks: str
    running: str
    prepared: str
    obstacles: dict[str, str]
    needs_config: list[Finding]


class Decision(NamedTuple):
    mode: str
    reason: str


class NoCommonModeError(Exception):
    fix = "mend or remove those hosts, or set kube_proxy_mode for the whole cluster."

    def __init__(self, why: str, details: Sequence[str]) -> None:
        self.lines = [f"No kube-proxy mode can be chosen for the cluster: {why}.", *details]
        super().__init__("\n- ".join(self.lines) + f"\nFix: {self.fix}")


class Scope(NamedTuple):
    """The hosts to look at."""

    # The play's own, of every batch.
    play: list[str]
    # A few that speak for the rest of the cluster: the control plane, where that is known.
    witnesses: list[str]
    # The others that --limit or the play leaves out. They count only while the witnesses have no mode.
    rest: list[str]

    @classmethod
    def of(cls, cluster: Sequence[str], play: Sequence[str], control_plane: Sequence[str]) -> Scope:
        members, playing = set(cluster), set(play)
        outside = [host for host in cluster if host not in playing]
        witnesses = list(control_plane or outside)[:_WITNESSES] if outside else []
        return cls([host for host in play if host in members], witnesses, [h for h in outside if h not in witnesses])

    def near(self) -> list[str]:
        return list(dict.fromkeys(self.play + self.witnesses))


def share(hosts: Sequence[str], batch: Sequence[str], host: str) -> list[str]:
    """Return the hosts outside the batch that this one looks at, so that the batch works in parallel."""
    lookers = set(batch)
    return [other for other in hosts if other not in lookers][batch.index(host) :: len(batch)]


def sight(result: Result, asked: str) -> Sighting:
    """Sum up the result of a run in check mode."""
    if "proxy_modes" not in result:
        return {"error": str(result.get("msg", "no result"))}
    modes = result["proxy_modes"]
    sighting: Sighting = {
        "asked": asked,
        "picks": result["proxy_mode"],
        "running": next((mode for mode in MODES if modes[mode]["running"]), ""),
        "prepared": result["host"]["prepared_mode"],
        "obstacles": {mode: modes[mode]["reason"] for mode in MODES if not modes[mode]["viable"]},
    }
    if notes := [finding for finding in result["findings"] if finding["code"] == _NEEDS_CONFIG]:
        sighting["needs_config"] = [findings.for_module(f["code"], f["subject"], f["message"], f["fix"]) for f in notes]
    return sighting


def has_mode(sighting: Sighting) -> bool:
    return sighting.get("running") in MODES or sighting.get("prepared") in MODES


def decide(sightings: Mapping[str, Sighting]) -> Decision:
    """Return the mode for hosts that were all seen, or raise NoCommonModeError."""
    sightings = {host: sighting for host, sighting in sightings.items() if sighting.get("picks") != NO_PROXY}
    if not sightings:
        return Decision(NO_PROXY, "The cluster has no kube-proxy.")
    running = group((s.get("running"), host) for host, s in sightings.items() if s.get("running") in MODES)
    asked = group((s.get("asked"), host) for host, s in sightings.items() if s.get("asked") in MODES)
    prepared = group((s.get("prepared"), host) for host, s in sightings.items() if s.get("prepared") in MODES)

    claims = [(mode, f"{mode} is running on {names(hosts, 5)}") for mode, hosts in running.items()]
    claims += [(mode, f"{mode} is set for {names(hosts)}") for mode, hosts in asked.items()]
    claims = claims or [(mode, f"{mode} was last prepared on {names(hosts, 5)}") for mode, hosts in prepared.items()]
    if len({mode for mode, __ in claims}) > 1:
        raise NoCommonModeError("the hosts disagree", [claim for __, claim in claims])
    if claims:
        mode, claim = claims[0]
        if lines := obstacles(sightings, mode):
            raise NoCommonModeError(f"{claim}, but not every host can run it", lines)
        return Decision(mode, f"The cluster has one mode, and {claim}.")

    wanting = [host for host, s in sightings.items() if s.get("picks") == "nftables"]
    if wanting and not obstacles(sightings, "nftables"):
        return Decision("nftables", f"Every host can run nftables, and {names(wanting, 5)} would pick it alone.")
    if not obstacles(sightings, "iptables"):
        return Decision("iptables", "Every host can run iptables, which is kube-proxy's default.")
    lines = obstacles(sightings, "iptables") + obstacles(sightings, "nftables")
    raise NoCommonModeError("neither iptables nor nftables suits every host", lines)


def unconfigured(sightings: Mapping[str, Sighting], mode: str) -> list[Finding]:
    """Return the findings that a host would have got had it picked the cluster's mode itself."""
    if mode != "nftables" or any(sighting.get("running") for sighting in sightings.values()):
        return []
    return next((sighting["needs_config"] for sighting in sightings.values() if "needs_config" in sighting), [])


def obstacles(sightings: Mapping[str, Sighting], mode: str) -> list[str]:
    """Return a line for each reason why hosts cannot run the mode."""
    reasons = group((s["obstacles"][mode], host) for host, s in sightings.items() if mode in s.get("obstacles", {}))
    return [f"{mode} on {names(hosts)}: {reason}" for reason, hosts in reasons.items()]


def errors(sightings: Mapping[str, Sighting]) -> list[str]:
    """Return a line for each reason why hosts could not be looked at."""
    reasons = group((s["error"], host) for host, s in sightings.items() if "error" in s)
    return [f"{names(hosts)}: {reason}" for reason, hosts in reasons.items()]
