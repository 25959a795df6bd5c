#!/usr/bin/python3
"""Runs the real kubeadm. To the configuration of init it adds what a namespace node needs, and what keeps it idle."""

import os
import sys
from pathlib import Path
from typing import Any

import yaml

PATCHES = Path("/opt/lab/patches")
NO_ELECTION = {"name": "leader-elect", "value": "false"}
KUBEADM = "kubeadm.k8s.io/v1beta4"
SETTINGS: dict[str, dict[str, Any]] = {
    "InitConfiguration": {"apiVersion": KUBEADM, "patches": {"directory": str(PATCHES)}},
    "ClusterConfiguration": {
        "apiVersion": KUBEADM,
        "encryptionAlgorithm": "ECDSA-P256",
        "etcd": {
            "local": {
                "imageTag": "3.5.16-0",
                "extraArgs": [
                    {"name": "unsafe-no-fsync", "value": "true"},
                    {"name": "heartbeat-interval", "value": "500"},
                    {"name": "election-timeout", "value": "2500"},
                ],
            }
        },
        # On a busy machine a node must not count as lost.
        "controllerManager": {"extraArgs": [NO_ELECTION, {"name": "node-monitor-grace-period", "value": "1h"}]},
        "scheduler": {"extraArgs": [NO_ELECTION]},
    },
    "KubeletConfiguration": {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "cgroupDriver": "cgroupfs",
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": ["none"],
        "localStorageCapacityIsolation": False,
        "protectKernelDefaults": True,
        "failSwapOn": False,
        "oomScoreAdj": 0,
        "evictionHard": {"memory.available": "0%"},
        "imageGCHighThresholdPercent": 100,
        "nodeLeaseDurationSeconds": 600,
        "cpuManagerReconcilePeriod": "1h",
    },
    # kube-proxy's pod is privileged, and the size of the conntrack table belongs to the machine.
    "KubeProxyConfiguration": {"apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "conntrack": {"maxPerCore": 0}},
}


def merged(ours: Any, theirs: Any) -> Any:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return {**theirs, **{key: merged(value, theirs.get(key)) for key, value in ours.items()}}
    return ours + theirs if isinstance(ours, list) and isinstance(theirs, list) else ours


def amended(path: str) -> str:
    given = {document["kind"]: document for document in yaml.safe_load_all(Path(path).read_text()) if document}
    documents = [{**document, "kind": kind} for kind, document in merged(SETTINGS, given).items()]
    Path("/opt/lab/kubeadm.yml").write_text(yaml.safe_dump_all(documents))
    PATCHES.mkdir(exist_ok=True)
    for name in ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"):
        container = {"name": name, "livenessProbe": None, "readinessProbe": None, "startupProbe": None}
        (PATCHES / f"{name}.yaml").write_text(yaml.safe_dump({"spec": {"containers": [container]}}))
    return "/opt/lab/kubeadm.yml"


if not Path("/opt/lab").is_dir():
    sys.exit("this kubeadm runs only on a test host")
words = sys.argv[1:]
if words[:1] == ["init"]:
    words = ["--config=" + amended(word[9:]) if word.startswith("--config=") else word for word in words]
os.execv("/usr/bin/kubeadm", ["kubeadm", *words])
