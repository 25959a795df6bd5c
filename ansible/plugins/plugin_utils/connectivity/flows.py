"""The findings about peers that do not answer and flows that are blocked."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ..names import names
from . import scopes
from .evidence import NETWORK, RECEIVER, SENDER, TCP, UNKNOWN, WAY_BACK, Evidence, Loss, Trial
from .model import Data, Finding, Pair, finding, listed, sentence

_PLACES = {
    NETWORK: "The packets are lost in the network between the hosts, not in their own firewalls.",
    WAY_BACK: "The packets arrive, and their answers are lost in the network between the hosts.",
    UNKNOWN: "The test could not see whether a host or the network loses the packets.",
}
_NETWORK_FIXES = {
    NETWORK: "Allow {} between the node addresses, in the security group, network ACL or firewall on the way.",
    WAY_BACK: "Let the answers to {} through. A stateless network ACL needs a rule for the ephemeral ports.",
    UNKNOWN: "Allow {} between the node addresses, in the hosts' firewalls and in the network.",
}


def findings(evidence: Evidence) -> list[Finding]:
    return [*_on_hosts(evidence), *_unreachable(evidence), *_in_network(evidence)]


def _decisive(trial: Trial) -> list[Loss]:
    """Return the losses that count. Of a peer that answers nothing, the one that shows the most will do."""
    if not trial.unreachable:
        return trial.losses
    return [max(trial.losses, key=lambda loss: (bool(loss.place.rule), loss.service["protocol"] == TCP))]


def _culprit(trial: Trial, loss: Loss) -> str | None:
    return {SENDER: trial.pair[0], RECEIVER: trial.pair[1]}.get(loss.place.where)


def _on_hosts(evidence: Evidence) -> Iterator[Finding]:
    """Give one finding for each host that loses packets itself, or for all that do so alike."""
    by_host: dict[str, list[tuple[Trial, Loss]]] = defaultdict(list)
    peers: dict[tuple[str, str], set[str]] = defaultdict(set)
    for trial in evidence.trials:
        peers[trial.pair[0], SENDER].add(trial.pair[1])
        peers[trial.pair[1], RECEIVER].add(trial.pair[0])
        for loss in _decisive(trial):
            if host := _culprit(trial, loss):
                by_host[host].append((trial, loss))

    alike: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for host, losses in by_host.items():
        clauses = []
        for side, word, end in ((RECEIVER, "from", 0), (SENDER, "to", 1)):
            if mine := [(trial, loss) for trial, loss in losses if loss.place.where == side]:
                others = {trial.pair[end] for trial, __ in mine}
                who = "every other node" if others == peers[host, side] and len(others) > 1 else names(list(others))
                flows = [loss.service for trial, loss in mine if not trial.unreachable]
                what = _flows(flows, evidence) if flows else "all traffic"
                clauses.append(f"{what} {word} {who}{evidence.over(trial.stack for trial, __ in mine)}")
        code = "peer_unreachable" if all(trial.unreachable for trial, __ in losses) else "flow_blocked"
        # The same rule has another handle or position on each host.
        signs = " ".join(sorted({loss.place.chain + loss.place.sign for __, loss in losses}))
        alike[code, ", and ".join(clauses), signs].append(host)

    for (code, what, __), hosts in alike.items():
        yield _on_host(code, what, hosts, [loss for __, loss in by_host[hosts[0]]], evidence)


def _on_host(code: str, what: str, hosts: list[str], losses: list[Loss], evidence: Evidence) -> Finding:
    rules = {loss.place.rule: loss.place.command for loss in losses if loss.place.rule}
    if not rules:
        suspects = listed(evidence.reports[hosts[0]]["testimony"], "suspects")
        message = f"The fault is on {names(hosts)}, not in the network. Lost there: {what}. "
        message += f"Seen on {hosts[0]}: {sentence(loss.place.sign for loss in losses)}. No rule could be traced"
        message += f", but {sentence(suspects)} can drop packets." if suspects else "."
        fix = "Look at the host's firewall, its routes (ip route get PEER), rp_filter, and any tc or XDP program."
        return finding(code, hosts, message, fix)
    message = f"The firewall of {names(hosts)} stops {what}. On {hosts[0]} that is {sentence(list(rules)[:3])}."
    fix = "Allow this traffic for the nodes only. "
    if any(loss.place.managed for loss in losses):
        fix += "Preparing the hosts with manage_firewall: true does that. "
    fix += f"To see the rule, run on {hosts[0]}: {next(iter(rules.values()))}"
    return finding(code, hosts, message, fix)


def _unreachable(evidence: Evidence) -> Iterator[Finding]:
    silent = {(trial.pair, trial.stack): trial for trial in evidence.trials if trial.unreachable}
    on_host = {key for key, trial in silent.items() if _culprit(trial, _decisive(trial)[0])}
    causes: dict[scopes.Scope, list[Trial]] = defaultdict(list)
    for stack in ("IPv4", "IPv6"):
        # A host that can send nothing cannot answer either, and has its finding already.
        tested = {trial.pair for trial in evidence.trials if trial.stack == stack}
        tested -= {way for pair, key in on_host if key == stack for way in (pair, pair[::-1])}
        for scope, pairs in scopes.explain({pair for pair in tested if (pair, stack) in silent}, tested):
            causes[scope] += [silent[pair, stack] for pair in sorted(pairs)]
    for scope, trials in causes.items():
        places = [_decisive(trial)[0].place for trial in trials]
        where = UNKNOWN if all(place.where == UNKNOWN for place in places) else NETWORK
        stacks = sorted({trial.stack for trial in trials})
        addresses = "; ".join(
            f"{host} has {sentence(evidence.addresses.get((host, stack), '') for stack in stacks)}"
            for host in scope.hosts[:3]
        )
        yield finding(
            "peer_unreachable",
            scope.hosts,
            f"Nothing gets an answer {scope.words}{evidence.over(stacks)}. "
            f"{_PLACES[where]}{_signs(place.sign for place in places)}",
            f"Check that the node addresses are the right ones ({addresses}), and set ip or node_address "
            "if not. Then check the VLAN, the routes and the security group.",
        )


def _in_network(evidence: Evidence) -> Iterator[Finding]:
    failed: dict[tuple[str, str, int, int], dict[Pair, Loss]] = defaultdict(dict)
    for trial in evidence.trials:
        for loss in () if trial.unreachable else trial.losses:
            if not _culprit(trial, loss):
                failed[loss.place.where, trial.stack, loss.service["protocol"], loss.service["port"]][trial.pair] = loss

    causes: dict[tuple[str, scopes.Scope], list[tuple[str, Loss]]] = defaultdict(list)
    for (where, stack, protocol, port), losses in failed.items():
        tested = {
            trial.pair
            for trial in evidence.trials
            if trial.stack == stack and not trial.unreachable
            if any(service["port"] == port and service["protocol"] == protocol for service in trial.services)
        }
        for scope, pairs in scopes.explain(set(losses), tested):
            causes[where, scope] += [(stack, losses[pair]) for pair in pairs]
    for (where, scope), lost in causes.items():
        services = [loss.service for __, loss in lost]
        yield finding(
            "flow_blocked",
            scope.hosts,
            f"Blocked {scope.words}{evidence.over(stack for stack, __ in lost)}: {_flows(services, evidence)}. "
            f"{_PLACES[where]}{_signs(loss.place.sign for __, loss in lost)}"
            + (_tunnel_addresses(scope.hosts, evidence) if any(service["tunnel"] for service in services) else ""),
            _NETWORK_FIXES[where].format(_flows(services, evidence, reasons=False)),
        )


def _tunnel_addresses(hosts: Iterable[str], evidence: Evidence) -> str:
    """Name the tunnels that are not at their node addresses, since nobody would look for the fault there."""
    named = set(hosts)
    apart = [
        f"{address} on {host}"
        for (host, stack), address in evidence.tunnel_addresses.items()
        if host in named and address != evidence.addresses[host, stack]
    ]
    return f" The tunnel takes {sentence(apart[:3])}, which is not the node address." if apart else ""


def _flows(services: Iterable[Data], evidence: Evidence, *, reasons: bool = True) -> str:
    """Name a flow whole when each of its probed ports is blocked, and else the ports."""
    blocked: dict[str, dict[int, Data]] = defaultdict(dict)
    for service in services:
        blocked[service["flow"]][service["port"]] = service
    words = []
    for flow, ports in sorted(blocked.items(), key=lambda item: (min(item[1]), item[0])):
        service = next(iter(ports.values()))
        name = flow if evidence.ports[flow] == set(ports) else f"{','.join(map(str, sorted(ports)))}/{flow[-3:]}"
        reason = f"the {service['tunnel']} tunnel" if service["tunnel"] else ", ".join(listed(service, "needed_by"))
        words.append(f"{name} ({reason})" if reasons and reason else name)
    return sentence(words)


def _signs(signs: Iterable[str]) -> str:
    seen = sentence(sorted(signs))
    return f" Also seen: {seen}." if seen else ""
