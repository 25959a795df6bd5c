"""The common steps that come before any change: they read the cluster, and print the plan or refuse."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

import yaml
from ansible.errors import AnsibleActionFail

from ..names import group, names
from ..values import Result, items, switch, word
from . import config, losses, objects, plan, report
from .kubectl import Kubectl
from .objects import Object, Record
from .run import Run, say

_LONGEST_TIMEOUT = 900


def begin(run: Run, batch: object, drain: object, timeout: object) -> Result:
    if not run.hosts_in_step or len(run.variables["ansible_play_batch"]) < len(run.variables["ansible_play_hosts"]):
        raise AnsibleActionFail("A switch makes its own batches: use the linear strategy, without serial.")
    plan.batch_size(batch, 1)
    if not word(timeout).isdecimal() or not 1 <= int(word(timeout)) <= _LONGEST_TIMEOUT:
        raise AnsibleActionFail(
            f"value of kube_netprep_switch_timeout must be 1 to {_LONGEST_TIMEOUT} seconds, got: {timeout}"
        )
    run.notebook.open()
    settings = {
        "hosts": list(filter(run.layout.is_node, run.variables["ansible_play_batch"])),
        "batch": word(batch),
        "drain": switch("kube_netprep_switch_drain", drain),
        "timeout": int(word(timeout)),
        "accepts_losses": "switch_unsafe" in map(word, items(run.host_options().get("ignore_findings"))),
    }
    run.notebook.write("settings", settings)
    return {}


def choose(run: Run) -> Result:
    """Settle the mode that is asked for, and the host on which kubectl runs."""
    asks, evidence = run.all_noted("asks"), run.all_noted("evidence")
    if not evidence:
        raise AnsibleActionFail(" ".join(["No node could be examined.", *errors(run)]))
    modes = group((asked["mode"], host) for host, asked in asks.items())
    if len(modes) != 1 or not set(modes) <= set(plan.MODES):
        found = "; ".join(f"{mode} for {names(hosts)}" for mode, hosts in modes.items())
        raise AnsibleActionFail(
            f"Set kube_proxy_mode to one of iptables, ipvs and nftables for all nodes. The inventory has {found}."
        )
    manual = any(asked["installer"] in ("k3s", "rke2") for asked in asks.values())
    admins = [host for host, seen in evidence.items() if seen["has_admin"] and run.layout.may_be_control_plane(host)]
    if not manual and not admins:
        missing = "No control-plane host of the play has kubeadm's /etc/kubernetes/admin.conf. Nothing was changed."
        raise AnsibleActionFail(" ".join([missing, *errors(run)]))
    run.notebook.write("settings", {**run.settings, "mode": next(iter(modes)), "manual": manual})
    return {"control": next(iter(admins or evidence))}


def errors(run: Run) -> list[str]:
    """Return what has failed on the nodes since the last call."""
    failed = run.all_noted("error")
    for host in failed:
        run.note("error", None, host)
    return [
        f"On {names(hosts)}: {text.rstrip('.')}." for text, hosts in group((t, h) for h, t in failed.items()).items()
    ]


def own_objects(kubectl: Kubectl) -> tuple[dict[tuple[str, str], Object], Record | None]:
    """Return kube-proxy's objects and ours by kind and name, and the record of a switch that has not ended."""
    wanted = [f"{kind}/{name}" for kind in ("daemonset", "configmap") for name in (objects.PROXY, objects.TWIN)]
    found = {
        (item["kind"], item["metadata"]["name"]): item for item in kubectl.get(*wanted, "configmap/kubeadm-config")
    }
    twin = found.get(("ConfigMap", objects.TWIN))
    try:
        return found, json.loads(twin["data"][objects.RECORD]) if twin else None
    except (LookupError, ValueError):
        raise AnsibleActionFail(
            f"The ConfigMap {objects.TWIN} holds no record of a switch. Rename or delete it."
        ) from None


def proxy_pods(kubectl: Kubectl, daemonset: Object) -> list[Object]:
    """Return the pods of both DaemonSets."""
    labels = daemonset["spec"]["selector"]["matchLabels"]
    pods = kubectl.get("pods", "--selector=" + ",".join(f"{key}={value}" for key, value in labels.items()))
    return [pod for pod in pods if objects.owner_of(pod) in (objects.PROXY, objects.TWIN)]


def read(run: Run) -> Result:
    evidence = run.all_noted("evidence")
    planned = _read_nodes_alone(run, evidence) if run.settings["manual"] else _read_cluster(run, evidence)
    run.notebook.write("plan", planned)
    # A run that finds a switch half done may find a broken node too, and is there to mend it.
    return {"gate": planned["action"] in ("start", "manual") and run.notebook.read("found")["record"] is None}


def _read_nodes_alone(run: Run, evidence: Mapping[str, Any]) -> plan.Plan:
    if failed := errors(run):
        raise AnsibleActionFail(" ".join(failed))
    new, old = run.settings["mode"], {seen["mode"] or "an unknown" for seen in evidence.values()}
    for host, seen in evidence.items():
        options = run.host_options(run.variables_of(host))
        first, __, last = word(options.get("kube_apiserver_node_port_range") or "30000-32767").partition("-")
        ports = {
            str(use["port"]): str(use["port"])
            for use in seen["uses"]
            if int(first) <= use["port"] <= int(last or first)
        }
        primary = [word(address) for address in items(options.get("node_address"))] or seen["addresses"]
        run.note("losses", list(losses.of_node_ports(seen, new, ports, primary, [])), host)
    run.notebook.write("found", {"record": None})
    action = "none" if old == {new} else "manual"
    return {
        "action": action,
        "old": min(old - {new}, default=new),
        "new": new,
        "hosts": {h: h for h in evidence},
        "batches": [],
    }


def _read_cluster(run: Run, evidence: Mapping[str, Any]) -> plan.Plan:
    kubectl = Kubectl(run)
    found, record = own_objects(kubectl)
    daemonset, configmap = found.get(("DaemonSet", objects.PROXY), {}), found.get(("ConfigMap", objects.PROXY), {})
    objects.require_kubeadms(daemonset, configmap, has_kubeadm_config=("ConfigMap", "kubeadm-config") in found)
    current = config.parse(configmap["data"][objects.CONFIG])

    served = set(map(objects.node_of, proxy_pods(kubectl, daemonset)))
    nodes = [
        n
        for n in kubectl.get("nodes")
        if n["metadata"]["name"] in served or objects.LABEL in n["metadata"].get("labels", {})
    ]
    hosts = plan.hosts_of(nodes, evidence)
    running = {host: evidence[host]["mode"] for host in hosts.values() if host}
    action, old, new = plan.direction(run.settings["mode"], word(current.get("mode")), running, record)
    failed = errors(run)
    # The way back does not wait for a host that has gone.
    if action != "back" and (absent := [node for node, host in hosts.items() if not host]):
        lacking = f"A switch needs every node, and the play has no host that answers for {names(absent)}."
        raise AnsibleActionFail(
            " ".join([lacking, *failed, "Fix: add them to the inventory, and run without --limit."])
        )

    addresses = _find_losses(run, kubectl, configmap, nodes, hosts, (old, new)) if action == "start" else []
    run.notebook.write("found", {"record": record, "config": configmap["data"][objects.CONFIG], "addresses": addresses})
    size = plan.batch_size(run.settings["batch"], len(nodes))
    moves = action == "start" or (action == "resume" and word(current.get("mode")) != new)
    if action == "start":
        for node in nodes:
            node["metadata"].get("labels", {}).pop(objects.LABEL, None)
    return {
        "action": action,
        "old": old,
        "new": new,
        "hosts": hosts,
        "batches": plan.order(nodes, size) if moves else [],
    }


def _find_losses(
    run: Run,
    kubectl: Kubectl,
    configmap: Object,
    nodes: Sequence[Object],
    hosts: Mapping[str, str],
    modes: tuple[str, str],
) -> list[str]:
    """Note what each node would lose, and return the nodePortAddresses that the new mode is to have."""
    (old, new), evidence, current = modes, run.all_noted("evidence"), config.parse(configmap["data"][objects.CONFIG])
    primary = {hosts[node["metadata"]["name"]]: objects.primary_addresses(node) for node in nodes}
    addresses = current.get("nodePortAddresses") or _given_addresses(run)
    pods = str(current.get("clusterCIDR") or "").split(",")
    if (
        not addresses
        and old == "nftables"
        and any(losses.has_other_addresses(evidence[h], primary[h], pods) for h in primary)
    ):
        # The other modes would answer on every address, and so open the NodePorts to further networks.
        addresses = ["primary"]

    services = kubectl.get("services", "--all-namespaces")
    outside_pods = []
    if new == "nftables" and any(seen["drops_forwarded"] for seen in evidence.values()):
        own = {address for seen in evidence.values() for address in seen["addresses"]}
        outside_pods = losses.passed_on_outside_pods(services, kubectl.get("endpointslices", "--all-namespaces"), own)
    node_ports = losses.node_port_names(services)
    everywhere = list(losses.of_api_server(objects.api_server(configmap), objects.to_hold(services)))
    for host, own_addresses in primary.items():
        lost = losses.of_node_ports(evidence[host], new, node_ports, own_addresses, addresses)
        run.note("losses", [*everywhere, *lost, *losses.of_accept_rules(evidence[host], new, outside_pods)], host)
    return list(addresses)


def _given_addresses(run: Run) -> list[str]:
    """Read kubespray's variable, whose default is a list written as text."""
    value = run.rendered.get("kube_proxy_nodeport_addresses")
    given = [
        word(item)
        for item in items(yaml.safe_load(value) if word(value).startswith("[") and isinstance(value, str) else value)
    ]
    if not losses.are_node_port_addresses(given):
        raise AnsibleActionFail(
            f"value of kube_proxy_nodeport_addresses must be a list of networks, or primary, got: {value}"
        )
    return given


def decide(run: Run, doctor: Mapping[str, Any]) -> Result:
    planned, found, assessed = run.plan, run.notebook.read("found"), run.all_noted("assessment")
    settings = {"mode": planned["new"]}
    if planned["action"] in ("start", "pin"):
        current = config.parse(found["config"])
        wanted = [assessment["kube_proxy_config"] for assessment in assessed.values()]
        changed = config.changes(current, planned["new"], wanted, found["addresses"])
        settings = config.differences(current, changed)
        run.notebook.write("config", config.rewritten(found["config"], changed))

    first = next(iter(assessed.values()), None)
    notes = (
        [*report.plugin_notes(planned["new"], first["judged"]["plugin"], first["judged"]["dataplane"])] if first else []
    )
    notes += [f"  Accepted on {names(hosts)}: {text}" for text, hosts in _grouped(assessed, "waived").items()]
    run.notebook.write("notes", notes)
    goal = planned["old" if planned["action"] == "back" else "new"]
    in_ipvs = {
        h: seen["open_connections"] for h, seen in run.all_noted("evidence").items() if seen["mode"] == "ipvs" != goal
    }
    lines = [*report.plan(planned, settings, in_ipvs, drain=run.settings["drain"]), *notes]
    if planned["action"] == "manual" and first:
        lines += report.manual_steps(planned["new"], first["judged"]["installer"], first["installer_config"])
    say(lines)

    obstacles = [f"On {names(hosts)}: {text}" for text, hosts in _grouped(assessed, "obstacles").items()]
    if reasons := [*doctors_errors(doctor), *errors(run), *obstacles]:
        say(["The switch is refused, and nothing was changed.", *(f"  {reason}" for reason in reasons)])
        raise AnsibleActionFail(" ".join(["The switch is refused.", *reasons]))
    acts = planned["action"] not in ("none", "manual")
    if planned["action"] == "back":
        run.notebook.write("back", {})
    outcome = "unchanged" if planned["action"] == "none" else "planned"
    summary = {"outcome": outcome, "old_mode": planned["old"], "new_mode": planned["new"], "nodes": {}}
    return {
        "changed": acts and run.check_mode,
        "acts": acts and not run.check_mode,
        "batches": planned["batches"],
        "summary": summary,
    }


def _grouped(assessed: Mapping[str, Any], key: str) -> dict[str, list[str]]:
    return group((text, host) for host, assessment in assessed.items() for text in assessment[key])


def doctors_errors(doctor: Mapping[str, Any]) -> list[str]:
    if not doctor or doctor["ok"]:
        return []
    found = (finding for finding in doctor["findings"] if finding["severity"] == "error")
    return [f"The doctor found {f['code']} on {names(f['hosts'])}: {f['message']}" for f in found] or [
        "The doctor's test failed."
    ]
