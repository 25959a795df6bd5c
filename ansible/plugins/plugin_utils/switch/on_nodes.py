"""The steps of a switch that run on each node. They note a failure for the next common step, and never fail a task."""

from __future__ import annotations

import json
import time
from typing import Any

from ansible.errors import AnsibleActionFail

from .. import findings
from ..inventory import inventory
from ..role import steps
from ..values import Options, Result, word
from . import losses, report
from .run import Run

_VISIT = "_kube_netprep_switch"
# These only say that a switch is under way.
_EXPECTED = ("mode_change", "mode_disagreement", "stale_proxy_state")


def _visit(run: Run, step: str, **visit: Any) -> Result:
    try:
        # Until the node is prepared, no copy of the module stays on it.
        result = run.run_module({_VISIT: json.dumps({"step": step, **visit})}, keep=step != "look")
    finally:
        run.remove_uploads()
    if result["failed"]:
        raise AnsibleActionFail(result["msg"])
    return result


def look(run: Run) -> Result:
    options = run.host_options()
    run.note("asks", {"mode": inventory.requested_mode(options), "installer": word(options.get("kube_installer"))})
    run.note("evidence", _visit(run, "look")["evidence"])
    return {}


def _options(run: Run, mode: str) -> Options:
    options = {**run.host_options(mode=mode), "state": "present", "require_ready": False, "remove_stale": False}
    # Under kubespray some plugins follow the mode, but only at kubespray's next run.
    options.pop("network_dataplane", None)
    running = run.host_options(mode=run.plan["old"]).get("network_dataplane")
    return {**options, "network_dataplane": running} if running else options


def assess(run: Run) -> Result:
    """Find what stands against the new mode on this node. The module weighs our findings with its own."""
    if run.plan["action"] not in ("start", "manual") or run.host not in run.plan["hosts"].values():
        return {}
    options = _options(run, run.plan["new"])
    result, found = steps.run(run, options, check=True), run.noted("losses") or []
    for finding in result.get("findings", []):
        if (finding["code"], finding["severity"]) == ("ipvs_conflict", "warning"):
            found.append(losses.unsafe(finding["subject"], finding["message"], finding["fix"].rstrip(".")))
    if found:
        result = steps.run(run, options, check=True, found=found)
    if "findings" not in result:
        raise AnsibleActionFail(result["msg"])
    waived = [
        f for f in result["findings"] if f["code"] in ("switch_unsafe", "ipvs_conflict") and f["severity"] == "info"
    ]
    run.note(
        "assessment",
        {
            "obstacles": [findings.describe(finding) for finding in findings.obstacles(result)],
            "waived": [finding["message"] for finding in waived],
            **{key: result[key] for key in ("kube_proxy_config", "installer_config", "judged")},
        },
    )
    return {}


def _apply(run: Run, options: Options) -> Result:
    result = steps.run(run, options)
    if result["failed"] or not (result["ready"] or run.goes_back):
        reasons = [findings.describe(finding) for finding in findings.obstacles(result)]
        if reasons or result["failed"]:
            run.note("error", " ".join(reasons) or result["msg"])
    unexpected = (f for f in result.get("findings", []) if f["severity"] == "warning" and f["code"] not in _EXPECTED)
    return {
        "changed": result.get("changed", False),
        "diff": result.get("diff", []),
        "warnings": list(map(findings.describe, unexpected)),
    }


def prepare(run: Run) -> Result:
    if run.goes_back or run.host not in run.plan["hosts"].values():
        return {}
    return _apply(run, _options(run, run.plan["new"]))


def _is_in(run: Run, nodes: list[str]) -> bool:
    return any(run.plan["hosts"].get(node) == run.host for node in nodes)


def hold(run: Run, nodes: list[str]) -> Result:
    if _is_in(run, nodes):
        run.note("outcome", None)
        held, began = run.notebook.read("held"), time.time()
        unheld = _visit(run, "hold", mode=run.mode, seconds=held["seconds"], **held["what"]).get("unheld")
        run.note("hold", {"began": began, "holding": not unheld})
        if unheld and not run.goes_back and not run.settings["accepts_losses"]:
            message = f"new connections cannot be held here ({unheld}), so some would fail."
            raise AnsibleActionFail(findings.describe(losses.unsafe("hold", message, "boot a newer kernel")))
    return {}


def wait(run: Run, nodes: list[str]) -> Result:
    if not _is_in(run, nodes) or run.noted("error"):
        return {}
    outcome = _visit(run, "wait", seconds=run.settings["timeout"], patient=run.goes_back)["outcome"]
    run.note("outcome", {**outcome, "holding": run.noted("hold")["holding"]})
    if outcome["state"] != "serving":
        run.note("error", report.failure(outcome, run.mode, run.settings["timeout"]))
    return {"changed": bool(outcome["restart"])}


def tidy(run: Run) -> Result:
    """Make sure that the node runs the mode, and remove what the other has left."""
    if run.host not in run.plan["hosts"].values():
        return {}
    # With nothing to hold, this only waits for kube-proxy, and ends any hold that an earlier step has left.
    _visit(run, "hold", mode=run.mode, seconds=run.settings["timeout"] + 60)
    outcome = _visit(run, "wait", seconds=run.settings["timeout"], patient=True)["outcome"]
    if outcome["state"] != "serving":
        _visit(run, "release")
        raise AnsibleActionFail(report.failure(outcome, run.mode, run.settings["timeout"]))
    return _apply(run, {**_options(run, run.mode), "remove_stale": True})
