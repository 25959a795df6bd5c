"""Runs the kube_netprep binary that suits the host."""

from __future__ import annotations

from typing import Any

from ..plugin_utils import binaries
from ..plugin_utils.runner import ModuleRunner
from ..plugin_utils.values import Result, resets


class ActionModule(ModuleRunner):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> Result:
        # As a class attribute, this would be overwritten by the constructor of ansible-core 2.15.
        self._supports_async = True
        # Ansible's async wrapper has no check mode, and a check is quick.
        if self._task.check_mode:
            self._task.async_val = 0
        super().run(tmp, task_vars)
        if self._task.async_val:
            return self._start_job(task_vars or {})
        return self.run_module(self._task.args)

    def _start_job(self, task_vars: dict[str, Any]) -> Result:
        """Start the launcher under Ansible's async wrapper, which removes the upload when the job ends."""
        self.upload_binary(binaries.for_machine(self.find_machine()))
        # The job's end is not seen from here.
        if resets(self._task.args):
            self.forget_cache()
        return dict(self._execute_module(task_vars=task_vars, wrap_async=True))
