"""Every private name of Ansible that the collection uses.

Ansible gives action plugins almost no public interface, and its private one changes between releases. When a new
release breaks the collection, this is the file to mend. A test keeps such names out of the others.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ansible import errors
from ansible.plugins.action import ActionBase

try:
    from ansible._internal._task import AddHost
except ImportError:  # Before ansible-core 2.21.
    AddHost = None

# From ansible-core 2.19 on, omit is an exception. Before that it is a placeholder.
_OMITTED: Any = getattr(errors, "AnsibleValueOmittedError", ())
_PLACEHOLDER = "__omit_place_holder__"


class OmittedError(KeyError):
    """The value is Ansible's omit, so the variable counts as not defined."""


class Action(ActionBase):
    """An action plugin with names of our own for what it needs of its task, its play and its connection."""

    variables: dict[str, Any]
    takes_async = False

    def perform(self) -> dict[str, Any]:
        """Do the task's work, and return its result."""
        raise NotImplementedError

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        # As a class attribute, this would be overwritten by the constructor of ansible-core 2.15.
        self._supports_async = self.takes_async
        # Ansible's async wrapper has no check mode, and a check is quick.
        if self.takes_async and self.check_mode:
            self._task.async_val = 0
        super().run(tmp, task_vars)
        self.variables = task_vars or {}
        return self.perform()

    @property
    def args(self) -> dict[str, Any]:
        return dict(self._task.args)

    @property
    def check_mode(self) -> bool:
        return bool(self._task.check_mode)

    @property
    def diff_mode(self) -> bool:
        return bool(self._task.diff)

    @property
    def no_log(self) -> bool:
        return bool(self._task.no_log)

    @property
    def is_async(self) -> bool:
        return bool(self._task.async_val)

    @property
    def play_id(self) -> str:
        """A name that all batches of one play share."""
        return str(self._task.get_play()._uuid)

    @property
    def hosts_in_step(self) -> bool:
        """Whether every host finishes a task before any starts the next."""
        return not self._task.get_play().strategy.endswith(("free", "host_pinned"))

    def hosts_without_limit(self) -> list[str]:
        """Return the hosts that the play would have without --limit."""
        inventory = self._task.get_variable_manager()._inventory
        found = inventory.get_hosts(self._task.get_play().hosts, ignore_limits=True, ignore_restrictions=True)
        return [host.name for host in found]

    def variables_of(self, host: str) -> dict[str, Any]:
        """Return the variables that this task would have on another host. hostvars lacks those of plays and roles."""
        manager = self._task.get_variable_manager()
        found = manager.get_vars(
            play=self._task.get_play(),
            host=manager._inventory.get_host(host),
            task=self._task,
            _hosts=self.variables["ansible_play_batch"],
            _hosts_all=self.variables["ansible_play_hosts_all"],
        )
        return dict(found)

    def template(self, value: Any, variables: Mapping[str, Any]) -> Any:
        """Render a value with these variables, and drop the omitted entries of a mapping."""
        templar = self._templar
        if variables is not self.variables:
            templar = templar.copy_with_new_env(available_variables=variables)
        try:
            rendered = templar.template(value)
        except _OMITTED:
            raise OmittedError from None
        if _is_placeholder(rendered):
            raise OmittedError
        return _without_placeholders(rendered)

    @property
    def pipelining(self) -> bool:
        try:
            return bool(self._is_pipelining_enabled("new"))
        except AssertionError:
            # Mitogen has no pipelining, and replaces the method with an assertion that fails.
            return False

    @property
    def environment(self) -> str:
        """The task's environment, as assignments to put before a command."""
        return str(self._compute_environment_string())

    def execute(self, line: str, stdin: bytes | None = None) -> dict[str, Any]:
        """Run a shell line on the host as the become user, and return its rc, stdout and stderr."""
        return dict(self._low_level_execute_command(line, in_data=stdin))

    def start_job(self) -> dict[str, Any]:
        """Start the task's module under Ansible's async wrapper, which removes the uploads when the job ends."""
        return dict(self._execute_module(task_vars=self.variables, wrap_async=True))

    def upload_file(self, local: str, name: str) -> str:
        """Copy a file into the task's temporary directory, and return its path there."""
        return str(self._transfer_file(local, self._temporary(name)))

    def upload_text(self, text: str, name: str) -> str:
        return str(self._transfer_data(self._temporary(name), text))

    def share(self, *paths: str) -> None:
        """Let the become user read and run uploaded files."""
        self._fixup_perms2([self._connection._shell.tmpdir, *paths], self._get_remote_user())

    def remove_uploads(self) -> None:
        """Remove the temporary directory now. Ansible then does not try again, even if the host did not answer."""
        try:
            self.cleanup()
        finally:
            self._connection._shell.tmpdir = None

    def _temporary(self, name: str) -> str:
        return str(self._connection._shell.join_path(self._connection._shell.tmpdir or self._make_tmp_path(), name))


def add_to_groups(variables: Mapping[str, Any], host: str, groups: Sequence[str]) -> None:
    """Do what the add_host module does. It has an effect only in Ansible's main process."""
    inventory = variables["hostvars"]._inventory
    if AddHost:
        inventory.add_dynamic_host(AddHost(host_name=host, host_vars={}, parent_group_names=list(groups)))
    else:
        inventory.add_dynamic_host({"host_name": host, "groups": list(groups)}, {})


def _is_placeholder(value: object) -> bool:
    return isinstance(value, str) and value.startswith(_PLACEHOLDER)


def _without_placeholders(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return value
    return {key: _without_placeholders(item) for key, item in value.items() if not _is_placeholder(item)}
