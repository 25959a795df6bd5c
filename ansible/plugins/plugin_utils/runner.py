"""Runs the module on a host: in one connection operation when the host has it cached."""

from __future__ import annotations

import json
from collections.abc import Mapping

from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase
from ansible.vars.clean import remove_internal_keys

from . import binaries, shell
from .values import Options, Result, flag, resets

_NAME = "kube_netprep"
# Quoting can multiply this many times over, and Linux takes 128 KiB in one argument.
_MAX_QUOTED_ARGUMENTS = 16 * 1024


class ModuleRunner(ActionBase):
    """The base of the collection's action plugins."""

    def run_module(self, options: Options, *, check: bool = False) -> Result:
        """Run the module and return its result. With check, it runs in check mode whatever the task's."""
        check = check or bool(self._task.check_mode)
        context = {"_ansible_check_mode": check, "_ansible_diff": self._task.diff, "_ansible_no_log": self._task.no_log}
        arguments = json.dumps({**options, **{key: bool(on) for key, on in context.items()}}, default=_plain)
        command = f'{self._compute_environment_string()} "$m"'

        done = self._run_cached(command, arguments)
        machine = shell.report(done["stdout"], shell.MISS)
        if machine is not None:
            # An image that is being built should not carry the cache.
            keep = not check and not resets(options) and flag(options.get("live"), default=True)
            done = self._run_uploaded(binaries.for_machine(machine), command, arguments, keep=keep)

        result = _parse(done)
        if shell.report(done["stdout"], shell.UNSAFE) is not None:
            result.setdefault("warnings", []).append(
                f"{shell.CACHE} is not a folder of mode 0700 that belongs to the become user, "
                "so kube_netprep is uploaded for every task. Fix: remove it."
            )
        if resets(options) and not check and not result.get("failed"):
            self.forget_cache()
        return result

    def forget_cache(self) -> None:
        self._low_level_execute_command(shell.FORGET)

    def find_machine(self) -> str:
        """Return what `uname -m` says on the host."""
        done = self._low_level_execute_command(shell.run_cached([], "true", has_input=False))
        return shell.report(done["stdout"], shell.MISS) or ""

    def upload_binary(self, binary: binaries.Binary) -> str:
        return self._share(self._transfer_file(str(binary.path), self._temporary(_NAME)))

    def _run_cached(self, command: str, arguments: str) -> Result:
        digests = [binary.digest for binary in binaries.at_hand().values()]
        stdin = None
        if self._is_pipelining_enabled("new"):
            command, stdin = shell.piped(command, None), arguments.encode()
        elif self._task.no_log or len(arguments) + 100 * arguments.count("'") > _MAX_QUOTED_ARGUMENTS:
            command = f"{command} {self._upload_arguments(arguments)}"
        else:
            # Without pipelining, standard input may be the terminal that su or sudo asks on.
            command = shell.piped(command, arguments)
        line = shell.run_cached(digests, command, has_input=stdin is not None)
        return dict(self._low_level_execute_command(line, in_data=stdin))

    def _run_uploaded(self, binary: binaries.Binary, command: str, arguments: str, *, keep: bool) -> Result:
        upload = self._transfer_file(str(binary.path), self._temporary(_NAME))
        command = f"{command} {self._upload_arguments(arguments, upload)}"
        done = self._low_level_execute_command(shell.run_uploaded(upload, binary.digest, command, keep=keep))
        if shell.report(done["stdout"], shell.NOEXEC) is not None:
            cache = "could not be used either" if keep else "is filled only by a real run that prepares the host"
            raise AnsibleActionFail(
                f"kube_netprep cannot run from {upload}: the file system is mounted noexec, and {shell.CACHE} {cache}. "
                "Set ansible_remote_tmp to a folder that allows programs."
            )
        return dict(done)

    def _upload_arguments(self, arguments: str, *uploaded: str) -> str:
        """Put the arguments in a file, and return its quoted path."""
        path = self._temporary("args")
        self._transfer_data(path, arguments)
        return str(self._connection._shell.quote(self._share(path, *uploaded)))

    def _temporary(self, name: str) -> str:
        """Return a path in the task's temporary folder, which Ansible removes afterwards."""
        return str(self._connection._shell.join_path(self._connection._shell.tmpdir or self._make_tmp_path(), name))

    def _share(self, path: str, *more: str) -> str:
        """Let the become user read and run uploaded files."""
        self._fixup_perms2([self._connection._shell.tmpdir, path, *more], self._get_remote_user())
        return path


def _plain(value: object) -> object:
    """Turn what JSON does not know, such as a vaulted text or a date, into what it does."""
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, (set, frozenset)) else str(value)


def _parse(done: Result) -> Result:
    # A login script or su may print around the result. Only a newline ends it: splitlines knows more.
    for line in reversed(done["stdout"].split("\n")):
        try:
            result = json.loads(line)
        except ValueError:
            continue
        if isinstance(result, dict) and "failed" in result:
            remove_internal_keys(result)
            return result
    said = f"{done['stdout']}\n{done['stderr']}".strip()[-2000:]
    return {"failed": True, "msg": f"kube_netprep gave no result, and exit status {done['rc']}: {said}"}
