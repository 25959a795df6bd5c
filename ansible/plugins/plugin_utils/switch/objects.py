"""Reads Kubernetes' objects, and makes those of a switch.

While a switch lasts, a second DaemonSet with its own ConfigMap runs the new mode on the nodes that have a label, and
the first keeps off them. So whatever restarts meanwhile comes back in the mode that its node is in.
"""

from __future__ import annotations

import copy
import ipaddress
import json
from collections.abc import Iterable, Iterator
from typing import Any, TypedDict
from urllib.parse import urlsplit

import yaml
from ansible.errors import AnsibleActionFail

Object = dict[str, Any]

PROXY = "kube-proxy"
# The name of the second DaemonSet, and of its ConfigMap, which also holds the record.
TWIN = "kube-proxy-switch"
LABEL = "kube_netprep-switched"
CONFIG = "config.conf"
RECORD = "switch.json"

_CONFIG_FLAG = f"--config=/var/lib/kube-proxy/{CONFIG}"
# A label or annotation that begins like this says that something puts the object back as it was.
_MANAGERS = (
    "addonmanager.kubernetes.io/",
    "app.kubernetes.io/managed-by",
    "argocd.argoproj.io/",
    "eks.amazonaws.com/",
    "kubernetes.azure.com/",
    "kustomize.toolkit.fluxcd.io/",
    "meta.helm.sh/",
    "resources.gardener.cloud/",
)


class Record(TypedDict):
    """What a later run needs to finish a switch or to undo it."""

    old: str
    new: str
    daemonset: Object
    config: str
    cordoned: list[str]


def require_kubeadms(daemonset: Object | None, configmap: Object | None, *, has_kubeadm_config: bool) -> None:
    if why := next(_differences(daemonset, configmap, has_kubeadm_config=has_kubeadm_config), None):
        raise AnsibleActionFail(
            f"This is not the kube-proxy that kubeadm installs: {why}. Nothing was changed. "
            "Fix: change the mode with the tool that manages kube-proxy, after running kube_netprep.node.prepare."
        )


def _differences(daemonset: Object | None, configmap: Object | None, *, has_kubeadm_config: bool) -> Iterator[str]:
    if not daemonset or not configmap or CONFIG not in configmap.get("data", {}):
        yield f"kube-system lacks the DaemonSet {PROXY}, or the ConfigMap {PROXY} with its {CONFIG}"
        return
    if not has_kubeadm_config:
        yield "kube-system has no ConfigMap kubeadm-config"
    for found in (daemonset, configmap):
        metadata = found["metadata"]
        for owner in metadata.get("ownerReferences", []):
            yield f"its {found['kind']} belongs to the {owner['kind']} {owner['name']}"
        for key in (*metadata.get("labels", {}), *metadata.get("annotations", {})):
            if key.startswith(_MANAGERS):
                yield f"its {found['kind']} is marked {key}"
    if configmap.get("immutable"):
        yield "its ConfigMap is immutable"
    pod = daemonset["spec"]["template"]["spec"]
    words = [
        word for container in pod["containers"] for word in container.get("command", []) + container.get("args", [])
    ]
    if _CONFIG_FLAG not in words or not any(_is_config(volume) for volume in pod.get("volumes", [])):
        yield f"its pods do not read their configuration from the ConfigMap {PROXY}"
    if not daemonset["spec"]["selector"].get("matchLabels"):
        yield "its selector has no matchLabels"


def _is_config(volume: Object) -> bool:
    return bool(volume.get("configMap", {}).get("name") == PROXY)


def twin_configmap(original: Object, config: str, record: Record) -> Object:
    data = {**original["data"], CONFIG: config, RECORD: json.dumps(record)}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": TWIN}, "data": data}


def twin_daemonset(original: Object) -> Object:
    spec = copy.deepcopy(original["spec"])
    pod = spec["template"]["spec"]
    # Two kube-proxies on one node would undo each other's rules, so each waits until the other has gone.
    apart = {"labelSelector": copy.deepcopy(spec["selector"]), "topologyKey": "kubernetes.io/hostname"}
    rules = pod.setdefault("affinity", {}).setdefault("podAntiAffinity", {})
    rules.setdefault("requiredDuringSchedulingIgnoredDuringExecution", []).append(apart)
    pod.setdefault("nodeSelector", {})[LABEL] = "true"
    spec["selector"]["matchLabels"][LABEL] = spec["template"]["metadata"]["labels"][LABEL] = "true"
    for volume in filter(_is_config, pod["volumes"]):
        volume["configMap"]["name"] = TWIN
    return {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": TWIN}, "spec": spec}


def stepping_aside(original: Object) -> list[Object]:
    """Return the patch that keeps the DaemonSet off the moved nodes, and restarts none of its other pods."""
    affinity = copy.deepcopy(original["spec"]["template"]["spec"].get("affinity", {}))
    required = affinity.setdefault("nodeAffinity", {}).setdefault("requiredDuringSchedulingIgnoredDuringExecution", {})
    for term in required.setdefault("nodeSelectorTerms", [{}]):
        term.setdefault("matchExpressions", []).append({"key": LABEL, "operator": "DoesNotExist"})
    return _patch({"type": "OnDelete"}, affinity)


def restoring(original: Object) -> list[Object]:
    return _patch(original["spec"]["updateStrategy"], original["spec"]["template"]["spec"].get("affinity"))


def _patch(strategy: Object, affinity: Object | None) -> list[Object]:
    return [
        {"op": "add", "path": "/spec/updateStrategy", "value": strategy},
        {"op": "add", "path": "/spec/template/spec/affinity", "value": affinity},
    ]


def owner_of(found: Object) -> str:
    return next((str(owner["name"]) for owner in found["metadata"].get("ownerReferences", [])), "")


def is_of_switch(revision: Object) -> bool:
    """Say whether an entry in a DaemonSet's history is one that a switch caused."""
    return owner_of(revision) in (PROXY, TWIN) and f'"{LABEL}"' in json.dumps(revision["data"])


def node_of(pod: Object) -> str:
    """Return the node that a DaemonSet's pod is on, or is waiting for."""
    affinity = pod["spec"].get("affinity", {}).get("nodeAffinity", {})
    terms = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {}).get("nodeSelectorTerms", [])
    named = (field["values"][0] for term in terms for field in term.get("matchFields", []))
    return str(pod["spec"].get("nodeName") or next(named, ""))


def primary_addresses(node: Object) -> list[str]:
    """Return the first address of each IP stack, internal ones first, as kube-proxy picks them."""
    listed = node["status"].get("addresses", [])
    ranked = [entry["address"] for kind in ("InternalIP", "ExternalIP") for entry in listed if entry["type"] == kind]
    first = {":" in address: str(ipaddress.ip_address(address)) for address in reversed(ranked)}
    return [first[is_ipv6] for is_ipv6 in sorted(first)]


def api_server(configmap: Object) -> str:
    """Return the address and port at which kube-proxy reaches the API server."""
    try:
        server = urlsplit(yaml.safe_load(configmap["data"]["kubeconfig.conf"])["clusters"][0]["cluster"]["server"])
        return _joined(server.hostname or "", server.port or 443)
    except (LookupError, TypeError, ValueError, yaml.YAMLError):
        return ""


def proxied(services: Iterable[Object]) -> list[Object]:
    return [
        service
        for service in services
        if service["spec"].get("clusterIP") not in (None, "", "None")
        and "service.kubernetes.io/service-proxy-name" not in service["metadata"].get("labels", {})
    ]


def to_hold(services: Iterable[Object]) -> dict[str, dict[str, list[Any]]]:
    """Return exactly what kube-proxy translates, by protocol. Other ports of those addresses, such as SSH, go on."""
    addresses: dict[str, list[Any]] = {}
    node_ports: dict[str, list[Any]] = {}
    for service in proxied(services):
        spec = service["spec"]
        ingress = service.get("status", {}).get("loadBalancer", {}).get("ingress", [])
        balanced = [entry["ip"] for entry in ingress if "ip" in entry and entry.get("ipMode") != "Proxy"]
        own = spec.get("clusterIPs") or [spec["clusterIP"]]
        stacks = {":" in address for address in own}
        served = [address for address in (*own, *spec.get("externalIPs", []), *balanced) if (":" in address) in stacks]
        for port in spec.get("ports", []):
            protocol = port.get("protocol", "TCP")
            addresses.setdefault(protocol, []).extend(filter(None, (_joined(ip, port["port"]) for ip in served)))
            if port.get("nodePort"):
                node_ports.setdefault(protocol, []).append(port["nodePort"])
    return {"services": {key: sorted(set(found)) for key, found in addresses.items()}, "node_ports": node_ports}


def _joined(text: str, port: int) -> str:
    """Return the empty text for a name, or for an address that only old API servers took, such as 010.0.0.1."""
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return ""
    return f"[{address}]:{port}" if address.version == 6 else f"{address}:{port}"


def name_of(found: Object) -> str:
    return f"{found['metadata']['namespace']}/{found['metadata']['name']}"
