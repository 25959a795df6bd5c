"""Reads from an inventory's groups which hosts make up the cluster."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from .catalog import NODE_GROUPS

Groups = Mapping[str, Sequence[str]]

CLUSTER = "k8s_cluster"
K3S_CLUSTER = "k3s_cluster"
# kubespray still takes the old names of its groups.
_NEW_NAMES = {"kube-master": "kube_control_plane", "kube-node": "kube_node", **NODE_GROUPS}
_CONTROL_PLANE = ("kube_control_plane", "kube-master")
_WORKERS = ("kube_node", "kube-node")
_PARTS = (*_WORKERS, *_CONTROL_PLANE, *NODE_GROUPS.values(), *NODE_GROUPS)


class Layout:
    """The cluster as the groups describe it, whatever --limit says."""

    def __init__(self, groups: Groups) -> None:
        self.groups = groups
        self.control_plane = self.members(_CONTROL_PLANE)
        # The nodes, or None when the groups do not say. Every host of the play is a node then.
        self.hosts: list[str] | None = None
        # k8s_cluster alone will not do: kubespray fills it at run time, and only within --limit.
        if self.has((CLUSTER, *_WORKERS)) or (self.has(_CONTROL_PLANE) and "etcd" in groups):
            self.hosts = self.members((CLUSTER, *_PARTS))
        self._nodes = set(self.hosts or ())

    def has(self, names: Iterable[str]) -> bool:
        return any(name in self.groups for name in names)

    def members(self, names: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(host for name in names for host in self.groups.get(name, ())))

    def is_node(self, host: str) -> bool:
        return self.hosts is None or host in self._nodes

    def is_etcd_only(self, host: str) -> bool:
        return not self.is_node(host) and host in self.groups.get("etcd", ())

    def cluster_of(self, host: str) -> list[str] | None:
        """Return every host of this host's cluster, those for etcd alone too, or None when the groups do not say."""
        if self.hosts is not None:
            return list(dict.fromkeys([*self.hosts, *self.members(["etcd"])]))
        k3s = self.members([K3S_CLUSTER])
        return k3s if host in k3s else None

    def roles(self, host: str) -> list[str]:
        """Return node_roles from kubespray's groups, or nothing when they do not name the control plane."""
        if self.is_etcd_only(host):
            return ["etcd"]
        if not self.control_plane:
            return []
        in_control_plane = host in self.control_plane
        runs = {
            "control_plane": in_control_plane,
            # Without a group of its own, etcd runs on the control plane, as kubeadm has it.
            "etcd": host in (self.members(["etcd"]) or self.control_plane),
            "worker": not in_control_plane or host in self.members(_WORKERS),
        }
        return [role for role, is_run in runs.items() if is_run]

    def may_be_control_plane(self, host: str) -> bool:
        return not self.has(_CONTROL_PLANE) or host in self.control_plane

    def lacks_cluster_group(self, host: str) -> bool:
        """Say whether a node of kubespray's groups is outside k8s_cluster, and so lacks that group's variables."""
        return self.hosts is not None and host in self.members(_PARTS) and host not in self.groups.get(CLUSTER, ())

    def missing_memberships(self) -> dict[str, list[str]]:
        """Return the groups that kubespray would add each host to at run time."""
        if self.hosts is None:
            return {}
        missing: dict[str, list[str]] = {}
        for name, sources in [(CLUSTER, _PARTS), *((new, (old,)) for old, new in _NEW_NAMES.items())]:
            for host in sorted(set(self.members(sources)).difference(self.groups.get(name, ()))):
                missing.setdefault(host, []).append(name)
        return missing
