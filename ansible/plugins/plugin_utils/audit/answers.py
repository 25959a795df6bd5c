"""Answers the audit's two questions about the cluster as a whole."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypedDict

from .. import findings
from ..names import group, names
from ..role import cluster
from ..values import Result

_UNKNOWN = "unknown"


class Answer(TypedDict):
    # For the whole cluster. It is unknown while a host that was not examined could change it.
    answer: str
    among_examined: str
    not_examined: list[str]
    reasons: list[str]


class Move(TypedDict):
    """What a move to nftables would mean for one host, beyond what its kernel allows."""

    obstacles: list[str]
    notes: list[str]


def move(result: Result, in_nftables: Result) -> Move:
    """Compare a host's result with the one that it gives when it is asked for nftables mode."""
    if result["proxy_mode"] == cluster.NO_PROXY:
        return {"obstacles": [f"There is no kube-proxy to move: {result['proxy_mode_reason']}"], "notes": []}
    if "findings" not in in_nftables:
        return {"obstacles": [in_nftables["msg"]], "notes": []}
    known = {(finding["code"], finding["subject"]) for finding in findings.obstacles(result)}
    obstacles = [f for f in findings.obstacles(in_nftables) if (f["code"], f["subject"]) not in known]
    # kube-proxy in nftables mode deletes the IPVS services of kube-vip and of anyone else.
    if in_nftables["proxy_mode"] == "nftables" and not result["proxy_modes"]["nftables"]["running"]:
        obstacles += [f for f in in_nftables["findings"] if (f["code"], f["severity"]) == ("ipvs_conflict", "warning")]
    judged = in_nftables.get("judged", {})
    notes = []
    if judged.get("dataplane") == "iptables":
        advice = "If it has an nftables data plane, move it and set kube_netprep_network_dataplane."
        notes.append(f"{judged['plugin']} would stay on iptables. {advice}")
    return {"obstacles": list(dict.fromkeys(map(findings.describe, obstacles))), "notes": notes}


def auto(seen: Mapping[str, cluster.Sighting], unseen: Sequence[str]) -> Answer:
    """Say what the role would choose under auto, so the modes that the inventory sets do not count."""
    if not seen:
        return _answer(_UNKNOWN, ["No host could be examined."], unseen)
    try:
        mode, reason = cluster.decide({host: {**sighting, "asked": "auto"} for host, sighting in seen.items()})
    except cluster.NoCommonModeError as error:
        return _answer("refused", error.lines, unseen, final=True)
    return _answer(mode, [reason], unseen, final=mode == cluster.NO_PROXY)


def nftables(seen: Mapping[str, cluster.Sighting], moves: Mapping[str, Move], unseen: Sequence[str]) -> Answer:
    if not seen:
        return _answer(_UNKNOWN, ["No host could be examined."], unseen)
    hindered = group((obstacle, host) for host, move in moves.items() for obstacle in move["obstacles"])
    lines = cluster.obstacles(seen, "nftables") + [f"On {names(hosts)}: {why}" for why, hosts in hindered.items()]
    if lines:
        return _answer("no", lines, unseen, final=True)
    notes = list(dict.fromkeys(note for move in moves.values() for note in move["notes"]))
    running = all(sighting["running"] == "nftables" for sighting in seen.values())
    return _answer("yes", ["Every host runs it already." if running else "Every host can run it.", *notes], unseen)


def _answer(answer: str, reasons: Sequence[str], unseen: Sequence[str], *, final: bool = False) -> Answer:
    return {
        "answer": answer if final or not unseen else _UNKNOWN,
        "among_examined": answer,
        "not_examined": list(unseen),
        "reasons": [*reasons, *([f"Not examined: {names(unseen)}."] if unseen else [])],
    }
