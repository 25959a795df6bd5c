"""The three visits to each host, which the connectivity test and the doctor share.

The module gives the verdict, and the controller may not be able to run it. So one host is the judge: it is visited
last, takes its second and third visit in one, and is then handed what all hosts saw.
"""

from __future__ import annotations

import base64
import gzip
import json
import math
import secrets
import time
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleActionFail, AnsibleConnectionFailure, AnsibleError
from ansible.utils.display import Display

from ..names import names
from ..role.action import RoleAction
from ..transport import shell
from ..values import Options, Result, word, write_file
from . import orders, report
from .evidence import Evidence
from .model import Data, Finding, Member, finding
from .notebook import Notebook

_VISIT = "_kube_netprep_connectivity"
# A host's number has 16 bits on the wire.
_MOST_HOSTS = 65_000


class Visits(RoleAction):
    # The subject of a sentence about the test, and the beginning of the names of its variables.
    title = ""
    prefix = ""
    # Whether there is anything to test on one host alone. A play that tested nothing must not pass.
    tests_one_host = False

    def start(self) -> None:
        """Start this host's responder, with start_responder."""
        raise NotImplementedError

    def plan(self, members: Mapping[str, Member]) -> orders.Plan:
        return orders.plan(members)

    def conclude(self, evidence: Evidence, known: list[Finding]) -> tuple[Data, str, str, str]:
        """Return the fact, the verdict in one sentence, and the report as text and as Markdown."""
        raise NotImplementedError

    def perform(self) -> Result:
        args = self.args
        steps: dict[str, Callable[..., Result]] = {
            "begin": self._begin,
            "start": self._start,
            "plan": self._plan,
            "probe": self._probe,
            "gather": self._gather,
            "collect": self._collect,
            "report": self._report,
        }
        # A delegated task is about the judge.
        self._visited = str(args.pop("judge", self.host))
        return steps[args.pop("step")](**args)

    @cached_property
    def _notebook(self) -> Notebook:
        return Notebook(Path(constants.DEFAULT_LOCAL_TMP, f"kube_netprep-{self.play_id}"))

    @cached_property
    def settings(self) -> Data:
        return dict(self._notebook.read("run"))

    @property
    def _number(self) -> int | None:
        """The visited host's number, if it takes part."""
        number: int | None = self.settings["numbers"].get(self._visited)
        return number

    def _pages(self, kind: str) -> dict[str, Any]:
        """Return what the hosts have written under this name."""
        pages = {host: self._notebook.read(f"{kind}-{number}") for host, number in self.settings["numbers"].items()}
        return {host: page for host, page in pages.items() if page is not None}

    def _begin(self, timeout: object, deadline: object, **more: object) -> Result:
        if not self.hosts_in_step:
            raise AnsibleActionFail(f"{self.title} needs the hosts in step: use the linear strategy.")
        batch = self.variables["ansible_play_batch"]
        hosts = [host for host in batch if self.layout.is_node(host) or self.layout.is_etcd_only(host)]
        if not hosts or len(hosts) > _MOST_HOSTS:
            raise AnsibleActionFail(f"{self.title} needs 1 to {_MOST_HOSTS} of the cluster's hosts.")
        wait = _seconds(f"{self.prefix}_timeout", timeout, 1, 60)
        lifetime = 120 + 10 * wait + 15 * math.ceil(len(hosts) / self.variables["ansible_forks"])
        if word(deadline) not in ("", "0"):
            lifetime = _seconds(f"{self.prefix}_deadline", deadline, 1, 86_400)
        numbers = {} if self.check_mode else {host: number for number, host in enumerate(hosts, 1)}
        self._notebook.open()
        self._notebook.write(
            "run", {"id": secrets.token_hex(8), "numbers": numbers, "timeout": wait, "lifetime": lifetime, **more}
        )
        self._notebook.write("secret", secrets.token_hex(32))
        return {}

    def _start(self) -> Result:
        if self._number is not None:
            try:
                self.start()
            except AnsibleError as error:
                self._give_up(str(error))
        return {}

    def start_responder(self, visit: Data, options: Options, *, is_server: bool, keeps_hostname: bool) -> None:
        settings = {"timeout": self.settings["timeout"], "lifetime": self.settings["lifetime"], "number": self._number}
        if result := self._visit("start", {**visit, **settings, "secret": self._notebook.read("secret")}, options):
            is_server = is_server or result["host"].get("live", {}).get("is_server", False)
            roles = {"is_server": is_server, "keeps_hostname": keeps_hostname}
            self._notebook.write(f"member-{self._number}", {"number": self._number, "host": result["host"], **roles})

    def _plan(self) -> Result:
        self._notebook.tear_out("secret")
        members = self._pages("member")
        plan = self.plan(members)
        for host, order in plan.orders.items():
            self._notebook.write(f"order-{self.settings['numbers'][host]}", order)
        self._notebook.write("findings", plan.findings)
        # The judge sees what all hosts saw, so it is one of the control plane where that is known.
        judge = max(members, key=lambda host: members[host]["is_server"], default=self.host)
        self._notebook.write("judge", judge)
        return {"judge": judge}

    def _probe(self) -> Result:
        order = self._notebook.read(f"order-{self._number}")
        if order is not None and self.host != self._notebook.read("judge") and self._visit("probe", {"order": order}):
            self._notebook.write(f"ordered-{self._number}", time.time())
        return {}

    def _gather(self) -> Result:
        self._notebook.stamp("last-order")
        order = self._notebook.read(f"order-{self._number}")
        if order is not None and (result := self._visit("gather", {"order": order, "settle": self._settle()})):
            ordered = time.time() - result["report"]["stopped"]
            self._notebook.write(f"report-{self._number}", {**result["report"], "ordered": ordered})
            return {"judge": self._visited}
        return {"judge": next(iter(self._pages("ordered")), self._visited)}

    def _collect(self) -> Result:
        ordered = self._notebook.read(f"ordered-{self._number}")
        if ordered is not None and (result := self._visit("collect", {"settle": self._settle()})):
            self._notebook.write(f"report-{self._number}", {**result["report"], "ordered": ordered})
        return {}

    def _settle(self) -> float:
        """Return how much longer the last host to get its order may need to try every peer."""
        return float(max(0, self._notebook.stamped("last-order") + 1.5 * self.settings["timeout"] - time.time()))

    def _visit(self, step: str, visit: Data, options: Options | None = None) -> Result:
        """Return the host's answer. A host that gives none is noted for the report, and the others go on."""
        arguments = {**(options or {}), _VISIT: json.dumps({**visit, "step": step, "run": self.settings["id"]})}
        try:
            try:
                result = self.run_module(arguments, keep=False, secret="secret" in visit)
            finally:
                self.remove_uploads()
        except AnsibleError as error:
            return self._give_up(str(error), unreachable=isinstance(error, AnsibleConnectionFailure))
        return self._give_up(result["msg"], gone="gone" in result) if result["failed"] else result

    def line_without_upload(self, command: str, *, has_input: bool) -> str:
        """Use the responder's own binary, since the test leaves no copy on a host that has none."""
        if member := self._notebook.read(f"member-{self._number}"):
            process, started = member["host"]["process"]
            return shell.run_again(process, started, command, has_input=has_input)
        return super().line_without_upload(command, has_input=has_input)

    def _give_up(self, message: str, *, unreachable: bool = False, gone: bool = False) -> Result:
        error = {"msg": message.strip(), "unreachable": unreachable, "gone": gone}
        self._notebook.write(f"error-{self._number}", error)
        return {}

    def _report(self, json_file: str | None, markdown_file: str | None) -> Result:
        reports, errors = self._pages("report"), self._pages("error")
        evidence = Evidence(self._pages("member"), self._pages("order"), reports, self.settings["timeout"])
        for host in set(self.settings["numbers"]).difference(reports, errors):
            errors[host] = {"msg": "the host left the play before the test ended", "unreachable": False, "gone": False}
        known = [*self._notebook.read("findings"), *report.absentees(errors, self.prefix), *self._left_out()]
        try:
            summary, verdict, text, markdown = self.conclude(evidence, known)
        finally:
            self._notebook.discard()
        # A result would reach the terminal as escaped JSON.
        Display().display(text)
        if json_file:
            write_file(json_file, json.dumps(summary, indent=2) + "\n")
        if markdown_file:
            write_file(markdown_file, markdown)
        return {"summary": summary, "verdict": verdict}

    def judge(self, case: Mapping[str, Any], **visit: object) -> Data:
        """Return the module's verdict. Where no host can give one, nothing counts as tested."""
        findings = list(case["findings"])
        if self._notebook.read(f"report-{self._number}") is not None:
            packed = base64.b64encode(gzip.compress(json.dumps(case, separators=(",", ":")).encode())).decode()
            if result := self._visit("judge", {**visit, "case": packed}):
                return dict(result["verdict"])
            findings = list(report.absentees({self._visited: self._pages("error")[self._visited]}, self.prefix))
        severity = "info" if self.check_mode else "error"
        return {
            "ok": self.check_mode,
            "findings": [{**found, "severity": severity} for found in findings],
            "checks": [{"name": "hosts/all", "outcome": "untested", "reason": "no host gave a verdict"}],
            "untested": "Nothing was tested.",
        }

    def _left_out(self) -> list[Finding]:
        if self.check_mode:
            message = "Nothing was tested, because check mode sends no packet."
            return [finding("not_tested", [], message, "Run without --check. The test changes nothing that lasts.")]
        scope, tested = self.scope(), self.settings["numbers"]
        cluster = [*scope.near(), *scope.rest, *filter(self.layout.is_etcd_only, self.layout.members(["etcd"]))]
        if others := sorted({host for host in cluster if host not in tested}):
            message = f"Not tested, because --limit, serial or an earlier failure left them out: {names(others)}."
            code = "not_tested" if len(tested) > 1 or self.tests_one_host else "not_examined"
            return [finding(code, others, message, "Test all hosts at once. That is safe on a live cluster.")]
        if len(tested) == 1 and not self.tests_one_host:
            return [finding("not_tested", tested, "Nothing was tested, because there is one host.", "None is needed.")]
        return []


def _seconds(name: str, value: object, least: int, most: int) -> float:
    try:
        seconds = float(word(value))
    except ValueError:
        seconds = math.nan
    if not least <= seconds <= most:
        raise AnsibleActionFail(f"value of {name} must be a number of seconds from {least} to {most}, got: {value}")
    return seconds
