"""Sets the hosts' reports side by side, and says for each probe that failed where its packet was lost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from .model import Data, Member, Pair, listed, sentence, stack_of, stacks

TCP = 6
# The places that are no host: the network on the way there, the network on the way back, and "could not tell".
NETWORK, WAY_BACK, UNKNOWN = "network", "way back", "unknown"
SENDER, RECEIVER = "sender", "receiver"

_SIGNS = {"stranger": "something else answers", "mute": "the connection opens, but carries nothing"}
_NOT_NEEDED = {
    "why": "the other nodes do not get through, and only the cluster's clients need to",
    "fix": "If clients or load balancers use it, try it from one of them.",
}
_NOT_JOINED = {
    "why": "the network plugin's own rule admits only nodes that have joined, though the packets do arrive",
    "fix": "Test again once the node has joined.",
}


class Place(NamedTuple):
    where: str
    # On a host: the firewall rule, with the command that lists it, or else what was seen.
    rule: str = ""
    command: str = ""
    sign: str = ""
    # The rule's chain, and whether firewalld or ufw wrote it.
    chain: str = ""
    managed: bool = False


class Loss(NamedTuple):
    service: Data
    place: Place


class Trial(NamedTuple):
    """The probes from one host to another over one IP stack."""

    pair: Pair
    stack: str
    target: Data
    services: list[Data]
    outcome: Data
    losses: list[Loss]

    @property
    def unreachable(self) -> bool:
        return bool(self.losses) and not self.outcome["answered"]

    def has_gap(self, check: str) -> bool:
        return any(gap["check"] == check for gap in listed(self.outcome, "gaps"))


class Evidence:
    def __init__(
        self, members: Mapping[str, Member], orders: Mapping[str, Data], reports: Mapping[str, Data], timeout: float
    ) -> None:
        """Each report has been given the key ordered: the controller's time at the second visit."""
        self.members, self.reports, self.timeout = members, reports, timeout
        self.addresses = {(n, key): s["address"] for n, m in members.items() for key, s in stacks(m).items()}
        self.tunnel_addresses = {
            (n, key): s["tunnel_address"] for n, m in members.items() for key, s in stacks(m).items()
        }
        self._notes: dict[tuple[str, str, int, int], list[tuple[set[str], Data]]] = defaultdict(list)
        self._heard: dict[tuple[str, str, str], set[int]] = {}
        for host, report in reports.items():
            for note in listed(report["testimony"], "notes"):
                self._notes[host, note["step"], note["protocol"], note["port"]].append((set(note["peers"]), note))
            for heard in listed(report, "heard"):
                self._heard[host, stack_of(heard["address"]), heard["what"]] = set(heard["from"])
        # The hosts that had no CPU for a failed probe, or had stopped answering before the sender got to them.
        self.busy: set[str] = set()
        self.trials = list(self._trials(orders, timeout))
        self.stacks = {trial.stack for trial in self.trials}
        # The ports of each flow that are probed.
        self.ports: dict[str, set[int]] = defaultdict(set)
        for service in (s for order in orders.values() for services in order["services"] for s in services):
            self.ports[service["flow"]].add(service["port"])

    def over(self, failing: Iterable[str]) -> str:
        """Name the IP stack that fails, when there is another."""
        found = set(failing)
        return "" if found >= self.stacks else f" over {sentence(sorted(found))}"

    def heard(self, pair: Pair, stack: str, what: str) -> bool:
        return self.members[pair[0]]["number"] in self._heard.get((pair[1], stack, what), ())

    def _trials(self, orders: Mapping[str, Data], timeout: float) -> Iterator[Trial]:
        by_number = {member["number"]: name for name, member in self.members.items() if name in self.reports}
        for sender, report in self.reports.items():
            order = orders[sender]
            for target, outcome in zip(order["targets"], listed(report, "outcomes")):
                receiver = by_number.get(target["number"])
                if receiver is None:
                    continue
                theirs = self.reports[receiver]
                left = theirs["ordered"] + theirs["stopped"] - report["ordered"] - outcome["began"]
                if outcome.get("stalled"):
                    self.busy.add(sender)
                    continue
                failed = outcome.get("failures") or outcome.get("broken")
                if failed and (left < timeout / 2 or theirs["stalled"] > timeout / 2):
                    self.busy.add(receiver)
                    continue
                services = order["services"][target["services"]]
                trial = Trial((sender, receiver), stack_of(target["address"]), target, services, outcome, [])
                trial.losses.extend(self._losses(trial))
                yield trial

    def _losses(self, trial: Trial) -> Iterator[Loss]:
        for failure in listed(trial.outcome, "failures"):
            service = trial.services[failure["service"]]
            if trial.outcome["answered"] and self._serves_anyway(trial, service):
                continue
            if self._awaits_joining(trial, service):
                gap = {**_NOT_JOINED, "what": f"the {service['tunnel']} tunnel to the running nodes"}
                gap["check"] = f"tunnel/{service['tunnel']}"
            elif service["from"] == "clients" and trial.outcome["answered"]:
                gap = {**_NOT_NEEDED, "what": service["flow"], "check": service["check"], "host": trial.pair[1]}
            else:
                yield Loss(service, self._locate(trial, service, failure["symptom"]))
                continue
            trial.outcome["gaps"] = [*listed(trial.outcome, "gaps"), {**gap, "stack": trial.stack}]

    def _awaits_joining(self, trial: Trial, service: Data) -> bool:
        """Say whether the plugin itself refused a tunnel's packet, from a node that is not in its cluster yet."""
        is_new = not self.members[trial.pair[0]]["host"].get("in_use")
        refused = any(note.get("of_plugin") for note in self._seen(trial, service, "arrived"))
        return bool(service["tunnel"]) and is_new and refused

    def _serves_anyway(self, trial: Trial, service: Data) -> bool:
        """Say whether the real traffic would pass, although our probe got no answer."""
        if kind := service["tunnel"]:
            passed_inside = kind in trial.target["tunnels"] and kind not in trial.outcome.get("broken", {})
            was_heard = self.heard(trial.pair, trial.stack, f"{service['protocol']} {service['port']}")
            return was_heard or (passed_inside and not trial.has_gap(f"tunnel/{kind}"))
        if not service["forwarded"]:
            return False
        notes = self._seen(trial, service, "arrived")
        return bool(notes) and all(note.get("hook", "input") == "input" for note in notes)

    def _seen(self, trial: Trial, service: Data, step: str) -> list[Data]:
        host, other = trial.pair if step in ("sent", "returned") else trial.pair[::-1]
        notes = self._notes.get((host, step, service["protocol"], service["port"]), ())
        address = (self.tunnel_addresses if service["tunnel"] else self.addresses)[other, trial.stack]
        return [note for peers, note in notes if address in peers]

    def _locate(self, trial: Trial, service: Data, symptom: str) -> Place:
        steps = {"sent": SENDER, "arrived": RECEIVER, "answered": RECEIVER, "returned": SENDER}
        seen = {step: self._seen(trial, service, step) for step in steps}
        for step, where in steps.items():
            for note in seen[step]:
                if note.get("rule"):
                    return Place(where, note["rule"], note["command"], chain=note["chain"], managed="managed" in note)
        if trial.outcome.get("unresolved") or symptom == "stranger":
            return Place(NETWORK, sign=_SIGNS.get(symptom, "ARP or neighbour discovery gets no answer"))
        if not all(self.reports[host]["testimony"]["watched"] for host in trial.pair):
            return Place(UNKNOWN)
        if not seen["sent"]:
            # The kernel gives this error when it has waited for ARP in vain.
            if symptom == "host_unreachable":
                return Place(NETWORK)
            return Place(SENDER, sign="no route leads to the peer" if symptom == "no_route" else "they never leave")
        if not seen["arrived"]:
            return Place(NETWORK)
        if not seen["answered"] or symptom == "refused":
            return Place(RECEIVER, sign="they arrive, but are not let in or not answered")
        if not seen["returned"]:
            return Place(WAY_BACK)
        if symptom == "mute":
            return Place(NETWORK, sign=_SIGNS[symptom])
        return Place(SENDER, sign="the answers arrive, but are not let in")
