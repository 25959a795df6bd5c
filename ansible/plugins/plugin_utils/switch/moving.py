"""The common steps that change the cluster. Each can be done twice, so a killed run can be taken up anywhere."""

from __future__ import annotations

import json
import math
import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ansible.errors import AnsibleActionFail

from ..names import names
from ..values import Result
from . import config, looking, objects, plan, report
from .kubectl import Kubectl
from .objects import CONFIG, LABEL, PROXY, TWIN, Object, Record
from .run import Run, say

_DRAIN_LIMIT = "360s"
# An error of nft or iptables goes on in an indented line.
_LOGGED_ERROR = re.compile(r"^(?:[EF]\d{4} [^\]]*\] |Error)(.*(?:\n\t.*)?)", re.MULTILINE)


def _record(kubectl: Kubectl) -> tuple[dict[tuple[str, str], Object], Record]:
    found, record = looking.own_objects(kubectl)
    if record is None:
        raise AnsibleActionFail(f"The ConfigMap {TWIN} has gone. Is another switch running?")
    return found, record


def _is_committed(found: Mapping[tuple[str, str], Object], record: Record) -> bool:
    return bool(config.parse(found["ConfigMap", PROXY]["data"][CONFIG]).get("mode") == record["new"])


def save(run: Run) -> Result:
    """Put the originals into the cluster, where a later run from any controller finds them."""
    kubectl, action = Kubectl(run), run.plan["action"]
    if action == "pin":
        kubectl.patch("configmap", PROXY, {"data": {CONFIG: run.notebook.read("config")}})
    if action != "start":
        return {"changed": action == "pin", "moves": action != "pin"}
    if earlier := run.notebook.read("found")["record"]:
        _hand_back(run, kubectl, earlier)
        _close(kubectl)
    found, __ = looking.own_objects(kubectl)
    configmap = found["ConfigMap", PROXY]
    if configmap["data"][CONFIG] != run.notebook.read("found")["config"]:
        raise AnsibleActionFail("kube-proxy's ConfigMap was changed while the plan was made. Run again.")
    record: Record = {
        "old": run.plan["old"],
        "new": run.plan["new"],
        "daemonset": {"spec": found["DaemonSet", PROXY]["spec"]},
        "config": configmap["data"][CONFIG],
        "cordoned": [],
    }
    # Of two runs at once, this fails for the second.
    kubectl.run("create", "--filename=-", given=objects.twin_configmap(configmap, run.notebook.read("config"), record))
    return {"changed": True, "moves": True}


def _stop_on(reasons: Sequence[str]) -> None:
    if reasons:
        raise AnsibleActionFail("\n".join(reasons))


def divide(run: Run) -> Result:
    _stop_on(looking.errors(run))
    if not run.plan["batches"]:
        return {}
    kubectl = Kubectl(run)
    __, record = _record(kubectl)
    kubectl.patch("daemonset", PROXY, objects.stepping_aside(record["daemonset"]))
    kubectl.create(objects.twin_daemonset(record["daemonset"]))
    return {"changed": True}


def ready(run: Run, nodes: list[str]) -> Result:
    """Drain the nodes if that is asked for, and list what they are to hold."""
    kubectl, drains = Kubectl(run), run.settings["drain"] and not run.goes_back
    if drains:
        __, record = _record(kubectl)
        open_ones = [n["metadata"]["name"] for n in kubectl.get("nodes", *nodes) if not n["spec"].get("unschedulable")]
        cordoned = sorted({*record["cordoned"], *open_ones})
        kubectl.patch("configmap", TWIN, {"data": {objects.RECORD: json.dumps({**record, "cordoned": cordoned})}})
        kubectl.run("drain", *nodes, "--ignore-daemonsets", "--delete-emptydir-data", f"--timeout={_DRAIN_LIMIT}")
    # The hold must last through the visits to all nodes of the batch, the restart, and the start of the way back.
    seconds = 2 * run.settings["timeout"] + 30 + 5 * math.ceil(len(nodes) / run.variables["ansible_forks"])
    what = objects.to_hold(kubectl.get("services", "--all-namespaces"))
    run.notebook.write("held", {"what": what, "seconds": min(seconds, 3600)})
    return {"changed": drains}


def relabel(run: Run, nodes: list[str]) -> Result:
    kubectl = Kubectl(run)
    if run.goes_back:
        _unlabel(run, kubectl, run.notebook.read("record"), nodes)
        return {"changed": True}
    _stop_on(looking.errors(run))
    oldest = min(run.noted("hold", run.plan["hosts"][node])["began"] for node in nodes)
    if time.time() + run.settings["timeout"] > oldest + run.notebook.read("held")["seconds"]:
        _stop_on(["The holds took so long to start that they could end too soon. Use smaller batches or more forks."])
    kubectl.run("label", "--overwrite", "nodes", *nodes, f"{LABEL}=true")
    return {"changed": True}


def _until(limit: float, condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + limit
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.3)
    return True


def _unlabel(run: Run, kubectl: Kubectl, record: Record, nodes: Sequence[str]) -> bool:
    """Give the nodes back to the installer's DaemonSet, and say whether its pods then run there."""
    kubectl.run("label", "nodes", *nodes, f"{LABEL}-")
    renewed: set[str] = set()

    def have_changed_hands() -> bool:
        pods = [pod for pod in looking.proxy_pods(kubectl, record["daemonset"]) if objects.node_of(pod) in nodes]
        occupied = {objects.node_of(pod) for pod in pods if objects.owner_of(pod) == TWIN}
        # The scheduler may take five minutes to notice that the place is free. It looks at a new pod at once.
        waiting = [
            pod for pod in pods if not pod["spec"].get("nodeName") and objects.node_of(pod) not in occupied | renewed
        ]
        if waiting:
            kubectl.run(
                "delete", "pods", "--wait=false", "--ignore-not-found", *(pod["metadata"]["name"] for pod in waiting)
            )
            renewed.update(map(objects.node_of, waiting))
        return not occupied and {objects.node_of(pod) for pod in pods if pod["status"]["phase"] == "Running"} == set(
            nodes
        )

    return _until(run.settings["timeout"], have_changed_hands)


def settle(run: Run, nodes: list[str]) -> Result:
    """Print how each node fared. A failure ends the way forward, and not the way back."""
    kubectl, outcomes = Kubectl(run), run.notebook.read("outcomes") or {}
    for node in nodes:
        host = run.plan["hosts"].get(node, "")
        if host and (error := run.noted("error", host)):
            run.note("error", f"{error}{_last_words(kubectl, node)}", host)
        elif host and (outcome := run.noted("outcome", host)):
            outcomes[node] = outcome
            say([report.progress(node, run.mode, outcome)])
    run.notebook.write("outcomes", outcomes)
    if run.goes_back:
        run.add_trouble(f"On the way back: {error}" for error in looking.errors(run))
        return {"test": False}
    _stop_on(looking.errors(run))
    if run.settings["drain"] and (cordoned := [node for node in _record(kubectl)[1]["cordoned"] if node in nodes]):
        kubectl.run("uncordon", *cordoned)
    return {"test": True}


def _last_words(kubectl: Kubectl, node: str) -> str:
    """Return why the node's kube-proxy waits, or the last error in its log. Nothing here may hold up the way back."""
    pods = []
    with suppress(AnsibleActionFail):
        pods = kubectl.get("pods", f"--selector={LABEL}", f"--field-selector=spec.nodeName={node}")
    for pod in pods:
        for status in pod["status"].get("containerStatuses", []):
            waiting = status["state"].get("waiting", {})
            if waiting and not status["restartCount"]:
                return f". Its pod waits: {waiting.get('reason')} {waiting.get('message', '')[:300]}"
            # A kube-proxy that has exited may have been started again by now.
            for previous in ("false", "true", "false"):
                with suppress(AnsibleActionFail):
                    words = (pod["metadata"]["name"], status["name"], "--tail=200", f"--previous={previous}")
                    if found := _LOGGED_ERROR.findall(kubectl.run("logs", *words, limit="3s")):
                        return f". Its log says: {' '.join(found[-1].split())[:400]}"
    return ""


def judge(__: Run, nodes: list[str], doctor: Mapping[str, Any]) -> Result:
    _stop_on([f"After {names(nodes)} moved: {error}" for error in looking.doctors_errors(doctor)])
    return {}


def commit(run: Run) -> Result:
    """Give the installer's ConfigMap the new mode, now that no pod reads it."""
    if not run.plan["batches"]:
        return {}
    kubectl = Kubectl(run)
    found, record = _record(kubectl)
    pods = looking.proxy_pods(kubectl, record["daemonset"])
    if late := sorted({objects.node_of(pod) for pod in pods if objects.owner_of(pod) == PROXY}):
        _stop_on([f"{names(late)} joined during the switch, in {record['old']} mode. Add it to the inventory."])
    if found["ConfigMap", PROXY]["data"][CONFIG] != record["config"]:
        _stop_on(["kube-proxy's ConfigMap was changed during the switch, which would undo that change."])
    kubectl.patch("configmap", PROXY, {"data": {CONFIG: found["ConfigMap", TWIN]["data"][CONFIG]}})
    return {"changed": True}


def turn(run: Run) -> Result:
    if not run.notebook.read("trouble"):
        run.add_trouble(["A task failed, as shown above."])
    say(["The switch has failed. Every moved node goes back.", *(f"  {text}" for text in run.notebook.read("trouble"))])
    return {}


def _moved(run: Run, kubectl: Kubectl, record: Record) -> list[list[str]]:
    """Restore the installer's DaemonSet, whose new pods then wait for ours to go, and list the nodes that have ours."""
    kubectl.patch("daemonset", PROXY, objects.restoring(record["daemonset"]))
    nodes = [node["metadata"]["name"] for node in kubectl.get("nodes", f"--selector={LABEL}")]
    # The nodes that were moved last are the ones that may be broken.
    order = [node for batch in run.plan["batches"] for node in batch]
    nodes.sort(key=lambda node: -order.index(node) if node in order else 0)
    return plan.in_batches(nodes, plan.batch_size(run.settings["batch"], len(run.plan["hosts"])))


def _hand_back(run: Run, kubectl: Kubectl, record: Record) -> None:
    """Restart kube-proxy in the mode that it has, which keeps its rules and so needs no hold."""
    for nodes in _moved(run, kubectl, record):
        if not _unlabel(run, kubectl, record, nodes):
            _stop_on(
                [f"kube-proxy did not start again on {names(nodes)}. Its rules are in place. Mend that, and run again."]
            )


def restore(run: Run) -> Result:
    """The ConfigMap decides which way the switch ends."""
    kubectl = Kubectl(run)
    found, record = _record(kubectl)
    if _is_committed(found, record):
        _hand_back(run, kubectl, record)
        before, after = (config.parse(text) for text in (record["config"], found["ConfigMap", PROXY]["data"][CONFIG]))
        run.notebook.write(
            "changes", config.differences(before, {k: v for k, v in after.items() if before.get(k) != v})
        )
        return {"changed": True, "batches": []}
    run.notebook.write("back", {})
    run.notebook.write("record", record)
    run.notebook.write("outcomes", {})
    return {"changed": True, "batches": _moved(run, kubectl, record)}


def _close(kubectl: Kubectl) -> None:
    __, record = _record(kubectl)
    if record["cordoned"] and (there := kubectl.get("nodes", *record["cordoned"])):
        kubectl.run("uncordon", *(node["metadata"]["name"] for node in there))
    own_history = [
        item["metadata"]["name"] for item in kubectl.get("controllerrevisions") if objects.is_of_switch(item)
    ]
    kubectl.run(
        "delete", "--ignore-not-found", f"daemonset/{TWIN}", *(f"controllerrevision/{name}" for name in own_history)
    )
    kubectl.run("delete", "configmap", TWIN)


def close(run: Run) -> Result:
    run.add_trouble(f"At the end: {error}" for error in looking.errors(run))
    _close(Kubectl(run))
    return {"changed": True}


def conclude(run: Run) -> Result:
    planned, trouble, outcomes = run.plan, run.notebook.read("trouble") or [], run.notebook.read("outcomes") or {}
    if run.goes_back:
        lines = [f"kube-proxy's DaemonSet and ConfigMap are as before, in {planned['old']} mode."]
        lines += [f"  Taken back: {names(list(outcomes))}."] * bool(outcomes)
    else:
        changes = run.notebook.read("changes") or {"mode": planned["new"]}
        lines = [*report.success(planned, outcomes, changes), *run.notebook.read("notes")]
    say([*lines, *(f"  {text}" for text in trouble)])
    outcome = "went_back" if run.goes_back else "switched"
    summary = {"outcome": outcome, "old_mode": planned["old"], "new_mode": planned["new"], "nodes": outcomes}
    run.notebook.discard()
    return {"summary": summary, "trouble": " ".join(trouble)}
