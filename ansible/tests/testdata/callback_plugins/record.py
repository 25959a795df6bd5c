"""Appends every task's result, and the totals of set_stats, to a file of JSON lines."""

import json
import os

from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "record"

    def _write(self, **event):
        with open(os.environ["RECORD_FILE"], "a") as file:
            print(json.dumps(event, default=str), file=file)

    def _record(self, status, result):
        self._write(status=status, task=result._task.name, host=result._host.name, result=result._result)

    def v2_runner_on_ok(self, result):
        self._record("changed" if result.is_changed() else "ok", result)

    def v2_runner_on_failed(self, result, ignore_errors=False):
        self._record("failed", result)

    def v2_runner_on_skipped(self, result):
        self._record("skipped", result)

    def v2_runner_on_unreachable(self, result):
        self._record("unreachable", result)

    def v2_playbook_on_stats(self, stats):
        self._write(task="stats", host="all", result=stats.custom.get("_run", {}))
