"""The role's steps that run the module on one host."""

from __future__ import annotations

from collections.abc import Sequence

import yaml
from ansible.errors import AnsibleError

from .. import findings
from ..findings import Finding
from ..inventory import inventory, k3s, kubespray, notes
from ..values import Options, Result, flag, items, resets, without, word, write_file
from . import auto, cluster, peers
from .action import RoleAction

_NOT_A_MEMBER = {"changed": False, "skipped": True, "msg": "The host is not in the cluster."}
_STATE_FILE = "/var/lib/kube_netprep/state.json"


def survey(action: RoleAction, chooses_mode: object) -> Result:
    """Say whether the role has work on this host, and what it must first find out about the others."""
    if not is_member(action):
        return {"member": False, "auto": False, "peers": False}
    mode = auto.survey(action) if flag(chooses_mode) and action.layout.is_node(action.host) else {"auto": False}
    return {"member": True, "peers": peers.are_wanted(action.host_options()), **mode}


def is_member(action: RoleAction) -> bool:
    """A host that runs only etcd needs nothing from us but its firewall."""
    if action.layout.is_etcd_only(action.host):
        return flag(inventory.own_options(action.rendered).get("manage_firewall"))
    return action.layout.is_node(action.host)


def apply(action: RoleAction) -> Result:
    if not is_member(action):
        return dict(_NOT_A_MEMBER)
    decision = (
        action.variables["kube_netprep_cluster"]["decision"] if auto.survey_of(action.variables).get("auto") else {}
    )
    if decision.get("mode") in cluster.MODES:
        result = _apply_decision(action, decision)
    else:
        result = run(action, _as_playbook_wants(action, action.host_options()))
    if not result["failed"] and not action.check_mode:
        _save_proxy_config(action, result)
    return result


def preflight(action: RoleAction) -> Result:
    result = dry_run(action)
    if (obstacles := findings.obstacles(result)) and not result["failed"]:
        result.update(failed=True, msg="\n".join(["Not ready.", *map(findings.describe, obstacles)]))
    return {**result, "changed": False, "diff": []}


def reset(action: RoleAction) -> Result:
    if not is_member(action):
        try:
            # An earlier play may have managed the firewall of an etcd host, with variables that this one lacks.
            if not action.layout.is_etcd_only(action.host) or action.execute(f"test -e {_STATE_FILE}")["rc"] != 0:
                return dict(_NOT_A_MEMBER)
        except AnsibleError as error:
            return {**_NOT_A_MEMBER, "warnings": [f"{action.host} may still have rules of manage_firewall: {error}"]}
    # The host's record says what to remove from the firewall, so the cluster's addresses are not needed.
    return run(action, {**without(action.host_options(), "manage_firewall"), "state": "absent"})


def dry_run(action: RoleAction, mode: str = "") -> Result:
    """Return what preparing the host would do, in its own mode or in this one."""
    options = action.host_options(mode=mode)
    result = run(action, {**options, "state": "present"}, check=True)
    picked = result.get("proxy_mode")
    # Other options can follow the mode. A real run under auto knows it beforehand.
    if inventory.requested_mode(options) == "auto" and picked in cluster.MODES:
        settled = {**action.host_options(mode=picked), "kube_proxy_mode": "auto"}
        if settled != {**options, "kube_proxy_mode": "auto"}:
            return run(action, {**settled, "state": "present"}, check=True)
    return result


def run(action: RoleAction, options: Options, *, check: bool = False, found: Sequence[Finding] = ()) -> Result:
    """Run the module with a host's options, and hand it what only the role can see."""
    if resets(options):
        return action.run_module(options, check=check)
    chosen = bool(auto.survey_of(action.variables).get("auto"))
    seen = notes.about(action.host, action.rendered, action.layout, action.rendered_of, options, mode_was_chosen=chosen)
    options, about_peers = peers.with_nodes(action, options)
    seen["findings"] += [*about_peers, *found]
    return action.run_module({**_with_ipvs_modules(action, options), notes.KEY: seen}, check=check)


def _as_playbook_wants(action: RoleAction, options: Options) -> Options:
    """Our playbooks run before an installer, which must not go on with a host that is not ready."""
    is_settled = word(options.get("require_ready")) or resets(options)
    if is_settled or not action.variables.get("kube_netprep_before_installer"):
        return options
    if not flag(options.get("manage_firewall")) and k3s.opens_firewall(action.host, action.rendered, action.layout):
        return options
    return {**options, "require_ready": True}


def _apply_decision(action: RoleAction, decision: Result) -> Result:
    mode, variable = decision["mode"], word(action.rendered["kube_proxy_mode"])
    beaten = f"auto chose {mode}, but an extra variable or a role parameter keeps kube_proxy_mode at {variable}"
    if variable in cluster.MODES and variable != mode:
        return {"failed": True, "msg": f"{beaten}. Fix: drop either that or auto."}

    # The module is given the mode, so it cannot know by itself that nobody has configured it.
    result = run(action, _as_playbook_wants(action, action.host_options(mode=mode)), found=decision["findings"])
    if result.get("proxy_mode") != mode:
        return result
    result["proxy_mode_reason"] = decision["reason"]
    if variable != mode:
        result.setdefault("warnings", []).append(f"{beaten}. Later tasks must read kube_netprep_result.proxy_mode.")
    return result


def _with_ipvs_modules(action: RoleAction, options: Options) -> Options:
    """Add kubespray's own list of modules, if kube-proxy is to run in ipvs mode."""
    if inventory.requested_mode(options) != "ipvs" or not (
        more := items(action.rendered.get("kube_proxy_ipvs_modules"))
    ):
        return options
    may_lack_proxy = kubespray.may_lack_kube_proxy(options)
    if may_lack_proxy and action.run_module(options, check=True).get("proxy_mode") == cluster.NO_PROXY:
        return options
    return {**options, "additional_modules": items(options.get("additional_modules")) + more}


def _save_proxy_config(action: RoleAction, result: Result) -> None:
    """Write the file from one host's result. Only a control-plane host knows what kube-vip needs in it."""
    path = action.rendered.get("kube_netprep_proxy_config_file")
    if not path or not result.get("kube_proxy_config"):
        return
    playing = filter(action.layout.is_node, action.variables["ansible_play_hosts"])
    if action.host == next(filter(action.layout.may_be_control_plane, playing), None):
        write_file(str(path), yaml.safe_dump(result["kube_proxy_config"], explicit_start=True))
