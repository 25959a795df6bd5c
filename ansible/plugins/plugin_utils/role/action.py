"""The base of the action plugins that take the module's options from the inventory."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any

from ansible.errors import AnsibleError

from ..inventory import inventory, notes
from ..inventory.layout import Layout
from ..transport.runner import ModuleRunner
from ..values import Options, Result, Variables, without
from . import cluster


class RoleAction(ModuleRunner):
    @property
    def host(self) -> str:
        return str(self.variables["inventory_hostname"])

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.variables["groups"])

    @cached_property
    def rendered(self) -> Variables:
        """This host's variables, with their templates filled in."""
        return _Rendered(self, self.variables)

    def host_options(self, variables: Variables | None = None, mode: str = "") -> Options:
        """Return the module's options for this host, or for the host whose variables these are."""
        rendered = self.rendered if variables is None else _Rendered(self, variables)
        return inventory.module_options(rendered["inventory_hostname"], rendered, self.layout, self.rendered_of, mode)

    @cached_property
    def rendered_of(self) -> Callable[[str], Variables]:
        """Gives another host's variables. Ansible is slow to collect them, and a server's are read often."""
        return lru_cache(maxsize=8)(lambda host: _Rendered(self, self.variables_of(host)))

    def delegated_variables(self, host: str) -> Variables:
        return {**self.variables["ansible_delegated_vars"][host], "inventory_hostname": host}

    def run_module(self, options: Options, *, check: bool = False, keep: bool = True, secret: bool = False) -> Result:
        if mode := inventory.default_mode(options):
            options = {**options, notes.KEY: {**options.get(notes.KEY, {}), "default_mode": mode}}
        return super().run_module(options, check=check, keep=keep, secret=secret)

    def ask(self, variables: Variables | None = None) -> tuple[str, Result]:
        """Return the mode that the host at the other end of the connection asks for, and its result in check mode.

        No error there fails the task: the result then has only a msg.
        """
        host = str((variables or self.variables)["inventory_hostname"])
        # Outside k8s_cluster, what a host seems to ask for is only kubespray's default.
        left_out = "k8s_cluster" in self.layout.groups and self.layout.lacks_cluster_group(host)
        try:
            try:
                options = self.host_options(variables, "auto" if left_out else "")
                # Managing the firewall takes the cluster's addresses, which are not known yet.
                result = self.run_module(without(options, "manage_firewall"), check=True)
            finally:
                self.remove_uploads()
        except AnsibleError as error:
            return "", {"msg": str(error).strip()}
        return inventory.requested_mode(options), result

    def scope(self) -> cluster.Scope:
        """Return the cluster's hosts, those that the play leaves out included."""
        play = self.variables["ansible_play_hosts_all"]
        hosts = self.layout.hosts or self.layout.cluster_of(self.host)
        if hosts is None:
            hosts = self.hosts_without_limit() if self.variables.get("ansible_limit") else play
        return cluster.Scope.of(hosts, play, self.layout.control_plane)


class _Rendered(Mapping[str, Any]):
    """Templates a variable when it is read, so that one which nobody reads cannot fail the task."""

    def __init__(self, action: RoleAction, variables: Variables) -> None:
        self._action, self._variables = action, variables
        self._values: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            self._values[name] = self._action.template(self._variables[name], self._variables)
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._variables)
