"""The steps of the kube_netprep role, which are no interface of their own."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible import errors
from ansible.utils.display import Display

from ..plugin_utils import audit, cluster, kubespray, render
from ..plugin_utils.runner import ModuleRunner
from ..plugin_utils.values import Options, Result, failed_packet_test, resets, word

# From ansible-core 2.19 on, omit is an exception, and before that a placeholder.
_OMITTED: Any = getattr(errors, "AnsibleValueOmittedError", ())
_SKIPPED_OUTSIDE = {"skipped": True, "skip_reason": "The host is not in k8s_cluster."}


class ActionModule(ModuleRunner):
    _vars: dict[str, Any]

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> Result:
        super().run(tmp, task_vars)
        self._vars = task_vars or {}
        args = dict(self._task.args)
        step = args.pop("step")
        cluster_steps = {"look": self._look, "decide": self._decide, "report": self._report}
        host_steps = {
            "survey": self._survey,
            "apply": self._apply,
            "preflight": self._preflight,
            "reset": self._reset,
            "examine": self._examine,
        }
        if step in host_steps and not kubespray.in_cluster(self._vars["groups"], self._vars["group_names"]):
            return dict(_SKIPPED_OUTSIDE)
        steps: dict[str, Any] = {**cluster_steps, **host_steps}
        return dict(steps[step](**args))

    def _survey(self) -> Result:
        """Say whether the cluster must decide, and which hosts this one then looks at."""
        options = self._options(self._vars)
        asked = kubespray.requested_mode(options)
        if asked != "auto" or resets(options):
            return {"auto": False, "asked": asked}
        if self._task.get_play().strategy.endswith(("free", "host_pinned")):
            raise errors.AnsibleActionFail("auto needs the hosts in step: use the linear strategy, or set a mode.")
        if self._earlier_decision():
            return {"auto": True, "near": [], "far": []}
        host, scope = self._vars["inventory_hostname"], self._scope()
        playing = set(scope.play)
        batch = [name for name in self._vars["ansible_play_batch"] if name in playing]
        near, far = (cluster.share(hosts, batch, host) for hosts in (scope.near(), scope.rest))
        return {"auto": True, "near": [host, *near], "far": far}

    def _look(self, host: str) -> Result:
        """Look at the host that the task is delegated to. No error ends the loop, or fails the host that looks."""
        variables = {**self._vars["ansible_delegated_vars"][host], "inventory_hostname": host}
        # What such a host seems to ask for is only kubespray's default.
        mode = "auto" if kubespray.lacks_cluster_variables(variables["groups"], variables["group_names"]) else ""
        try:
            options = self._options(variables, mode)
            result = self.run_module(options, check=True)
        except errors.AnsibleError as error:
            return {"host": host, "sighting": {"error": str(error).strip()}}
        return {"host": host, "sighting": cluster.sight(result, kubespray.requested_mode(options))}

    def _decide(self, looks: list[str]) -> Result:
        """Decide from the looks that are registered under these names, or leave out the mode to ask for more."""
        if earlier := self._earlier_decision():
            return {"decision": earlier}
        scope = self._scope()
        sightings = self._sightings(looks, scope)
        seen = {host: sighting for host, sighting in sightings.items() if "error" not in sighting}
        unseen = cluster.errors(sightings)
        if len(looks) == 1 and scope.rest and not any(cluster.has_mode(seen.get(h, {})) for h in scope.witnesses):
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
            "notes": cluster.unconfigured(seen, mode),
            "play": self._task.get_play()._uuid,
            "by": self._vars["inventory_hostname"],
        }
        return {"decision": decision, "warnings": [f"auto chose {mode} without seeing {line}" for line in unseen]}

    def _apply(self) -> Result:
        if not self._vars["kube_netprep_survey"]["auto"]:
            return self.run_module(self._options(self._vars))

        decision = self._vars["kube_netprep_cluster"]["decision"]
        mode, variable = decision["mode"], word(self._templar.template(self._vars["kube_proxy_mode"]))
        beaten = f"auto chose {mode}, but an extra variable or a role parameter keeps kube_proxy_mode at {variable}"
        if variable in cluster.MODES and variable != mode:
            return {"failed": True, "msg": f"{beaten}. Fix: drop either that or auto."}

        result = self.run_module(self._options(self._vars, mode))
        if "findings" not in result:
            return result
        result["proxy_mode_reason"] = decision["reason"]
        # The module was given the mode, so it cannot know that nobody has configured it.
        result["findings"] += decision["notes"].get("findings", [])
        warnings = result.setdefault("warnings", [])
        warnings += decision["notes"].get("warnings", [])
        if variable != mode:
            warnings.append(f"{beaten}. Later tasks must read kube_netprep_result.proxy_mode.")
        return result

    def _preflight(self) -> Result:
        result = self.run_module(self._preparing_options(), check=True)
        if failed_packet_test(result) and not result["failed"]:
            result.update(failed=True, msg="verify_failed: the last packet test failed. Prepare the host again.")
        return {**result, "changed": False, "diff": []}

    def _reset(self) -> Result:
        return self.run_module({**self._options(self._vars), "state": "absent"})

    def _examine(self) -> Result:
        options = self._preparing_options()
        return audit.examine(self.run_module(options, check=True), kubespray.requested_mode(options))

    def _report(self, json_file: str | None, markdown_file: str | None) -> Result:
        hostvars = self._vars["hostvars"]
        lost = {"msg": "The host left the play before it was examined."}
        hosts = self._vars["ansible_play_batch"]
        registered = {host: hostvars[host].get("kube_netprep_examined", lost) for host in hosts}
        scope = self._scope()
        report = audit.report(registered, [host for host in scope.near() + scope.rest if host not in registered])
        # A result would reach the terminal as escaped JSON.
        Display().display(render.text(report))
        if json_file:
            _write(json_file, json.dumps(report, indent=2) + "\n")
        if markdown_file:
            _write(markdown_file, render.markdown(report))
        totals = {**report["totals"], "can_move_to_nftables": report["nftables"]["answer"]}
        # An audit of nothing must not pass.
        failing = audit.failing(report) if report["hosts"] else list(hosts)
        return {"totals": totals, "failing": failing, "summary": render.summary(report)}

    def _options(self, variables: Mapping[str, Any], mode: str = "") -> Options:
        templar = self._templar
        if variables is not self._vars:
            templar = templar.copy_with_new_env(available_variables=variables)
        values = {}
        for name in kubespray.VARIABLES.intersection(variables):
            try:
                values[name] = templar.template(variables[name])
            except _OMITTED:
                continue
        values = _without_omitted(values)
        if not isinstance(values.get("kube_netprep_options") or {}, Mapping):
            raise errors.AnsibleActionFail("kube_netprep_options must be a mapping.")
        return kubespray.module_options(values, variables["groups"], variables["group_names"], mode)

    def _preparing_options(self) -> Options:
        return {**self._options(self._vars), "state": "present"}

    def _scope(self) -> cluster.Scope:
        groups, play = self._vars["groups"], self._vars["ansible_play_hosts_all"]
        if names := kubespray.cluster_groups(groups):
            hosts = list(dict.fromkeys(host for name in names for host in groups[name]))
        elif self._vars.get("ansible_limit"):
            inventory = self._task.get_variable_manager()._inventory
            found = inventory.get_hosts(self._task.get_play().hosts, ignore_limits=True, ignore_restrictions=True)
            hosts = [host.name for host in found]
        else:
            hosts = play
        return cluster.Scope.of(hosts, play, kubespray.control_plane(groups))

    def _sightings(self, looks: list[str], scope: cluster.Scope) -> dict[str, cluster.Sighting]:
        sightings: dict[str, cluster.Sighting] = {}
        batch = self._vars["ansible_play_batch"]
        for host in batch:
            variables = self._vars["hostvars"][host]
            survey = variables.get("kube_netprep_survey", {})
            if survey.get("auto"):
                sightings.update((x["host"], x["sighting"]) for name in looks for x in variables[name]["results"])
            elif survey.get("asked") in cluster.MODES:
                sightings[host] = {"asked": survey["asked"]}
        for host in set(scope.near()).difference(batch, sightings):
            sightings[host] = {"error": "the host that was to look at it does not run the role under auto"}
        return sightings

    def _earlier_decision(self) -> Result | None:
        """Return what an earlier batch of this play has decided."""
        decision = self._vars["hostvars"]["localhost"].get("kube_netprep_decision", {})
        if decision.get("play") != self._task.get_play()._uuid or decision["by"] in self._vars["ansible_play_batch"]:
            return None
        return dict(decision)


def _without_omitted(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return value
    return {
        key: _without_omitted(item)
        for key, item in value.items()
        if not (isinstance(item, str) and item.startswith("__omit_place_holder__"))
    }


def _write(name: str, content: str) -> None:
    path = Path(name).expanduser()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content, encoding="utf-8")
    except OSError as error:
        raise errors.AnsibleActionFail(f"The report cannot be written: {error}") from None
