"""Runs the kube_netprep binary that suits the host."""

from __future__ import annotations

from ..plugin_utils.transport.runner import ModuleRunner
from ..plugin_utils.values import Result


class ActionModule(ModuleRunner):
    takes_async = True

    def perform(self) -> Result:
        return self.start_module(self.args) if self.is_async else self.run_module(self.args)
