"""The role's steps that give a cluster one kube-proxy mode under auto."""

from __future__ import annotations

from collections.abc import Sequence

from ansible.errors import AnsibleActionFail, AnsibleError

from ..inventory import inventory
from ..values import Result, Variables, resets
from . import cluster
from .action import RoleAction


def survey(action: RoleAction) -> Result:
    """Say whether the cluster must decide, and which other hosts this one then looks at."""
    options = action.host_options()
    asked = inventory.requested_mode(options)
    if asked != "auto" or resets(options):
        return {"auto": False, "sighting": {"asked": asked}}
    if of_earlier_batch(action, "kube_netprep_decision"):
        return {"auto": True, "near": [], "far": []}
    sighting = cluster.sight(action.ask()[1], asked)
    if sighting.get("picks") == cluster.NO_PROXY:
        return {"auto": False, "sighting": sighting}
    if not action.hosts_in_step:
        raise AnsibleActionFail("auto needs the hosts in step: use the linear strategy, or set a mode.")
    scope = action.scope()
    playing = set(scope.play)
    batch = [name for name in action.variables["ansible_play_batch"] if name in playing]
    near, far = (cluster.share(hosts, batch, action.host) for hosts in (scope.near(), scope.rest))
    return {"auto": True, "sighting": sighting, "near": near, "far": far}


def survey_of(variables: Variables) -> Result:
    """Return what the survey registered in this run of the role. An earlier run may have left one too."""
    return {} if variables.get("kube_netprep_surveyed", {}).get("skipped") else variables.get("kube_netprep_survey", {})


def look(action: RoleAction, host: str) -> Result:
    """Look at the host that the task is delegated to."""
    asked, result = action.ask(action.delegated_variables(host))
    return {"sighting": cluster.sight(result, asked)}


def items_of(registered: Result, hosts: Sequence[str]) -> dict[str, Result]:
    """Return the results of a loop over these hosts. Ansible itself may have failed an item, or the whole loop."""
    looks = {item.get("kube_netprep_host"): item for item in registered.get("results", [])}
    return {host: looks.get(host, registered) for host in hosts}


def decide(action: RoleAction, looks: list[str]) -> Result:
    """Decide from the looks at the hosts that are near, or also far. A decision without a mode asks for more."""
    if earlier := of_earlier_batch(action, "kube_netprep_decision"):
        return {"decision": earlier}
    scope = action.scope()
    sightings = _sightings(action, looks, scope)
    seen = {host: sighting for host, sighting in sightings.items() if "error" not in sighting}
    unseen = cluster.errors(sightings)
    if "far" not in looks and scope.rest and not any(cluster.has_mode(seen.get(h, {})) for h in scope.witnesses):
        return {"decision": {}}

    blind = scope.witnesses and not any(h in seen for h in scope.witnesses)
    if not seen or (blind and not any(sighting.get("running") for sighting in seen.values())):
        lines = ["auto cannot tell the cluster's kube-proxy mode without these hosts:", *unseen]
        return {"failed": True, "msg": "\n- ".join(lines) + "\nFix: mend that, or set kube_proxy_mode."}
    try:
        mode, reason = cluster.decide(seen)
    except cluster.NoCommonModeError as error:
        return {"failed": True, "msg": str(error)}

    decision = {
        "mode": mode,
        "reason": reason,
        "findings": cluster.unconfigured(seen, mode),
        "play": action.play_id,
        "by": action.host,
    }
    return {"decision": decision, "warnings": [f"auto chose {mode} without seeing {line}" for line in unseen]}


def _sightings(action: RoleAction, looks: list[str], scope: cluster.Scope) -> dict[str, cluster.Sighting]:
    sightings: dict[str, cluster.Sighting] = {}
    batch = action.variables["ansible_play_batch"]
    for host in filter(action.layout.is_node, batch):
        variables = action.variables["hostvars"][host]
        surveyed = survey_of(variables)
        sightings[host] = surveyed.get("sighting") or _asked_by(action, host)
        # The result of a loop over nothing has a deprecated key, and reading it prints a warning.
        for reach in filter(surveyed.get, looks):
            for other, item in items_of(variables[f"kube_netprep_{reach}"], surveyed[reach]).items():
                sightings[other] = item.get("sighting") or cluster.sight(item, "")
    for host in set(scope.near()).difference(batch, sightings):
        sightings[host] = {"error": "the host that was to look at it does not run the role under auto"}
    return sightings


def _asked_by(action: RoleAction, host: str) -> cluster.Sighting:
    """Read the mode of a host that has one of its own, and so skipped the survey."""
    try:
        return {"asked": inventory.requested_mode(action.host_options(action.variables_of(host)))}
    except AnsibleError as error:
        return {"error": str(error).strip()}


def of_earlier_batch(action: RoleAction, fact: str) -> Result | None:
    """Return what an earlier batch of this play has left in a fact of localhost."""
    decision = action.variables["hostvars"]["localhost"].get(fact, {})
    if decision.get("play") != action.play_id or decision["by"] in action.variables["ansible_play_batch"]:
        return None
    return dict(decision)
