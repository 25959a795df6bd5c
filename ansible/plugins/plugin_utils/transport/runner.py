"""Runs the module on a host: in one connection operation when the host has it cached."""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping

from ansible.errors import AnsibleActionFail
from ansible.utils.display import Display

from ..values import Options, Result, flag, resets
from . import binaries, shell
from .internals import Action

_NAME = "kube_netprep"
# Quoting can multiply this many times over, and Linux takes 128 KiB in one argument.
_MAX_QUOTED_ARGUMENTS = 16 * 1024
# Ansible obeys these keys in the result of an action. The module sends none, and a host must not either.
_ORDERS_TO_ANSIBLE = ("_ansible_", "ansible_", "add_host", "add_group")


class ModuleRunner(Action):
    """The base of the collection's action plugins."""

    def run_module(self, options: Options, *, check: bool = False, keep: bool = True, secret: bool = False) -> Result:
        """Run the module and return its result.

        With check, it runs in check mode whatever the task's. Without keep, it leaves no copy of itself on the host.
        With secret, the options appear on no command line, as under no_log.
        """
        check = check or self.check_mode
        context = {
            "_ansible_check_mode": check,
            "_ansible_diff": self.diff_mode,
            "_ansible_no_log": self.no_log,
            "_ansible_verbosity": Display().verbosity,
        }
        arguments = json.dumps({**options, **context}, default=_plain)
        command = f'{self.environment} "$m"'

        done = self._run_cached(command, arguments, secret=secret or self.no_log)
        machine = shell.report(done["stdout"], shell.MISS)
        if machine is not None:
            keep = keep and not check and _leaves_copy(options)
            done = self._run_uploaded(binaries.for_machine(machine), command, arguments, keep=keep)

        result = _parse(done)
        if shell.report(done["stdout"], shell.UNSAFE) is not None:
            result.setdefault("warnings", []).append(
                f"{shell.CACHE} is not a directory of mode 0700 that belongs to the become user, "
                "so kube_netprep is uploaded for every task. Fix: remove it."
            )
        if resets(options) and not check and not result.get("failed"):
            self.execute(shell.FORGET)
        return result

    def start_module(self, options: Options) -> Result:
        """Start the module as an async job."""
        machine = shell.report(self.execute(shell.run_cached([], "true", has_input=False))["stdout"], shell.MISS)
        binary = binaries.for_machine(machine or "")
        upload = self.upload_file(str(binary.path), _NAME)
        self.share(upload)
        # The job's end is not seen from here, so the copy on the host is dealt with first.
        if resets(options):
            self.execute(shell.FORGET)
        elif _leaves_copy(options):
            self.execute(shell.run_uploaded(upload, binary.digest, "true", keep=True))
        return self.start_job()

    def _run_cached(self, command: str, arguments: str, *, secret: bool) -> Result:
        stdin = None
        if self.pipelining:
            command, stdin = shell.piped(command, None), arguments.encode()
        elif secret or len(arguments) + 100 * arguments.count("'") > _MAX_QUOTED_ARGUMENTS:
            command = f"{command} {self._upload_arguments(arguments)}"
        else:
            # Without pipelining, standard input may be the terminal that su or sudo asks on.
            command = shell.piped(command, arguments)
        return self.execute(self.line_without_upload(command, has_input=stdin is not None), stdin)

    def line_without_upload(self, command: str, *, has_input: bool) -> str:
        """Return the shell line that runs a binary which the host has already, or reports a miss."""
        digests = [binary.digest for binary in binaries.at_hand().values()]
        return shell.run_cached(digests, command, has_input=has_input)

    def _run_uploaded(self, binary: binaries.Binary, command: str, arguments: str, *, keep: bool) -> Result:
        upload = self.upload_file(str(binary.path), _NAME)
        command = f"{command} {self._upload_arguments(arguments, upload)}"
        done = self.execute(shell.run_uploaded(upload, binary.digest, command, keep=keep))
        if shell.report(done["stdout"], shell.NOEXEC) is not None:
            cache = "could not be used either" if keep else "is filled only by a real run that prepares the host"
            raise AnsibleActionFail(
                f"kube_netprep cannot run from {upload}: the file system is mounted noexec, and {shell.CACHE} {cache}. "
                "Set ansible_remote_tmp to a directory that allows programs."
            )
        return done

    def _upload_arguments(self, arguments: str, *uploaded: str) -> str:
        """Put the arguments in a file, and return its quoted path."""
        path = self.upload_text(arguments, "args")
        self.share(path, *uploaded)
        return shlex.quote(path)


def _leaves_copy(options: Options) -> bool:
    # An image that is being built should not carry the cache.
    return not resets(options) and flag(options.get("live"), default=True)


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
            if not result.get("warnings"):
                result.pop("warnings", None)
            return {key: value for key, value in result.items() if not key.startswith(_ORDERS_TO_ANSIBLE)}
    said = f"{done['stdout']}\n{done['stderr']}".strip()[-2000:]
    return {"failed": True, "msg": f"kube_netprep gave no result, and exit status {done['rc']}: {said}"}
