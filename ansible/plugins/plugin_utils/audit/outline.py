"""Lays an audit report out for people: the worst hosts first, and hosts that are alike together."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..names import count, group, names
from .answers import Answer
from .audit import SEVERITIES, STATUSES, Host, Report

HEADINGS = ("Hosts", "#", "Status", "Warnings", "Distribution", "Kernel", "Running", "Viable modes")
_NEVER_PREPARED = "never prepared"
_WORST_FIRST = ("unreachable", "blocked", "drifted", _NEVER_PREPARED, "waived", "ready")
_JUDGED = {
    "kube_version": "Kubernetes {}",
    "installer": "{}",
    "plugin": "plugin {}",
    "dataplane": "data plane {}",
    "mode": "kube-proxy mode {}",
}
_RECORD = "/var/lib/kube_netprep/state.json"
_PREPARE = "Fix: run the playbook kube_netprep.node.prepare with the same inventory and variables."


class Limits(NamedTuple):
    """How much to show of what grows with the fleet."""

    names: int
    rows_per_status: int
    variants: int
    changes: int


class Section(NamedTuple):
    title: str
    details: list[str]


def summary(report: Report) -> str:
    totals = report["totals"]
    counts = ", ".join(f"{totals[status]} {status}" for status in STATUSES if totals[status])
    sentences = [f"{count(totals['hosts'], 'host')}: {counts or 'nothing to audit'}."]
    if totals["never_prepared"]:
        sentences.append(f"{totals['never_prepared']} never prepared.")
    if totals["warnings"]:
        sentences.append(f"{count(totals['warnings'], 'warning')}.")
    return " ".join(sentences)


def last_line(report: Report, limits: Limits) -> str:
    """Return the totals, and what they do not cover."""
    hosts = report["hosts"]
    gaps = group((host["untested"], name) for name, host in hosts.items() if host["untested"])
    ranked = sorted(gaps.items(), key=lambda gap: -len(gap[1]))
    shown, rest = ranked[: limits.variants + 1], ranked[limits.variants + 1 :]
    sentences = [
        words if len(on) == len(hosts) else f"On {names(on, 3 * limits.names)}: {words}" for words, on in shown
    ]
    if rest:
        sentences.append(f"kube_netprep_audit_json has what was not tested on {sum(len(on) for __, on in rest)} more.")
    if report["left_out"]:
        sentences.append(f"Left out: {names(report['left_out'], limits.names)}.")
    return " ".join([summary(report), *sentences])


def rows(report: Report, limits: Limits) -> Iterator[tuple[str, ...]]:
    """Yield the table's rows. A status with too many kinds of host ends with one row for the rest."""
    for status in _WORST_FIRST:
        alike = group((_cells(host), name) for name, host in report["hosts"].items() if _status(host) == status)
        ranked = sorted(alike.items(), key=lambda row: (-int(row[0][0] or 0), -len(row[1])))
        if len(ranked) > limits.rows_per_status:
            ranked, rest = ranked[: limits.rows_per_status - 1], ranked[limits.rows_per_status - 1 :]
            columns = zip(*(cells for cells, __ in rest))
            mixed = tuple(column[0] if len(set(column)) == 1 else "various" for column in columns)
            ranked.append((mixed, [name for __, hosts in rest for name in hosts]))
        for cells, hosts in ranked:
            named = names(hosts, limits.names if len(hosts) > 2 else 2)
            yield (named, str(len(hosts)), status, *(cell or "-" for cell in cells))


def sections(report: Report, limits: Limits) -> Iterator[Section]:
    hosts = report["hosts"]
    if judged := group((_judged(host["judged"]), name) for name, host in hosts.items() if host["judged"]):
        details = (
            list(judged) if len(judged) == 1 else _variants({(words,): on for words, on in judged.items()}, limits)
        )
        yield Section("Judged for", details)
    yield from _findings(report, limits)
    drifted = {name: host for name, host in hosts.items() if host["prepared"] and host["pending"]}
    if changes := group(((_changes(host["pending"], limits),), name) for name, host in drifted.items()):
        yield Section("Drifted", [*_variants(changes, limits), _PREPARE])
    if fresh := [name for name, host in hosts.items() if _status(host) == _NEVER_PREPARED]:
        yield Section(
            "Never prepared", [f"On {names(fresh, 5 * limits.names)}: there is no record of a run.", _PREPARE]
        )
    if any("mode" in host["judged"].get("assumed", ()) for host in hosts.values()):
        yield _answer("Which mode would auto choose?", report["auto"], limits)
    if any({host["running_mode"], host["proxy_mode"]} & {"iptables", "ipvs"} for host in hosts.values()):
        yield _answer("Can this cluster move to nftables?", report["nftables"], limits)


def _status(host: Host) -> str:
    return _NEVER_PREPARED if host["status"] == "drifted" and not host["prepared"] else host["status"]


def _cells(host: Host) -> tuple[str, ...]:
    warnings = str(host["warnings"]) if host["judged"] else ""
    return warnings, host["distribution"], host["kernel"], host["running_mode"], " ".join(host["viable_modes"])


def _judged(judged: Mapping[str, Any]) -> str:
    return ", ".join(
        words.format(judged[key]) + (" (assumed)" if key in judged["assumed"] else "")
        for key, words in _JUDGED.items()
        if judged.get(key)
    )


def _findings(report: Report, limits: Limits) -> Iterator[Section]:
    """Yield a section for each code. The subject is often an address, and would give each host its own."""
    found: dict[tuple[int, bool, str], list[tuple[tuple[str, str], str]]] = {}
    for name, host in report["hosts"].items():
        for finding in host["findings"]:
            harmless = finding["severity"] != "warning" or not finding.get("blocks")
            key = (SEVERITIES.index(finding["severity"]), harmless, finding["code"])
            found.setdefault(key, []).append(((finding["message"], f"Fix: {finding['fix']}"), name))
    for (severity, harmless, code), pairs in sorted(found.items()):
        title = f"{'' if harmless else 'blocking '}{SEVERITIES[severity]} {code}"
        yield Section(f"{title} ({count(len({name for __, name in pairs}), 'host')})", _variants(group(pairs), limits))


def _variants(variants: Mapping[Any, list[str]], limits: Limits) -> list[str]:
    """Return the lines of the commonest variants, which are tuples of lines. A last line that they share comes once."""
    ranked = sorted(variants.items(), key=lambda variant: -len(variant[1]))
    shown, rest = ranked[: limits.variants], ranked[limits.variants :]
    endings = {lines[1:] for lines, __ in shown}
    details: list[str] = []
    for (first, *more), hosts in shown:
        details += [f"On {names(hosts, 5 * limits.names)}: {first}", *(more if len(endings) > 1 else [])]
    if len(endings) == 1:
        details += endings.pop()
    if rest:
        hosts = list(dict.fromkeys(name for __, on in rest for name in on))
        details.append(f"{len(rest)} more on {names(hosts, limits.names)}. kube_netprep_audit_markdown lists them all.")
    return details


def _changes(pending: Sequence[Mapping[str, Any]], limits: Limits) -> str:
    # The record changes with nearly everything else, and says nothing by itself.
    changes = [_change(action) for action in pending if action["name"] != _RECORD] or ["the record of the last run"]
    more = len(changes) - limits.changes
    return "; ".join(changes[: limits.changes]) + (f"; and {more} more" if more > 0 else "")


def _change(action: Mapping[str, Any]) -> str:
    if action.get("after") is None or action["before"] is None:
        state = {"add": "is missing", "remove": "is no longer wanted", "update": "is not as it should be"}
        return f"{action['kind'].replace('_', ' ')} {action['name']} {state[action['change']]}"
    return f"{action['name']} is {action['before'][:40] or 'empty'} and should be {action['after'][:40] or 'empty'}"


def _answer(question: str, answer: Answer, limits: Limits) -> Section:
    reasons, gap = answer["reasons"], []
    if answer["not_examined"]:
        reasons, gap = reasons[:-1], [f"Not examined: {names(answer['not_examined'], 5 * limits.names)}."]
    shown, rest = reasons[: 2 * limits.variants], reasons[2 * limits.variants :]
    more = [f"And {count(len(rest), 'more reason')}."] if rest else []
    scope = "" if answer["answer"] == answer["among_examined"] else ", for the hosts that were examined"
    return Section(f"{question} {answer['among_examined']}{scope}", [*shown, *more, *gap])
