"""The steps of the role's connectivity test, which are no interface of their own."""

from __future__ import annotations

import json
import math
import secrets
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleActionFail, AnsibleConnectionFailure, AnsibleError
from ansible.utils.display import Display

from ..plugin_utils.connectivity import orders, render, report
from ..plugin_utils.connectivity.evidence import Evidence
from ..plugin_utils.connectivity.model import Data, Finding, Member, finding
from ..plugin_utils.connectivity.notebook import Notebook
from ..plugin_utils.inventory import kubespray
from ..plugin_utils.names import names
from ..plugin_utils.role.action import RoleAction
from ..plugin_utils.transport import shell
from ..plugin_utils.values import Options, Result, flag, items, word, write_file

_VISIT = "_kube_netprep_connectivity"
# A host's number has 16 bits on the wire.
_MOST_HOSTS = 65_000


class ActionModule(RoleAction):
    def perform(self) -> Result:
        args = self.args
        steps: dict[str, Callable[..., Result]] = {
            "begin": self._begin,
            "start": self._start,
            "plan": self._plan,
            "probe": self._probe,
            "collect": self._collect,
            "report": self._report,
        }
        return steps[args.pop("step")](**args)

    @cached_property
    def _notebook(self) -> Notebook:
        return Notebook(Path(constants.DEFAULT_LOCAL_TMP, f"kube_netprep-{self.play_id}"))

    @cached_property
    def _run(self) -> Data:
        return dict(self._notebook.read("run"))

    @property
    def _number(self) -> int | None:
        """This host's number, if it takes part."""
        number: int | None = self._run["numbers"].get(self.host)
        return number

    def _pages(self, kind: str) -> dict[str, Any]:
        """Return what the hosts have written under this name."""
        pages = {host: self._notebook.read(f"{kind}-{number}") for host, number in self._run["numbers"].items()}
        return {host: page for host, page in pages.items() if page is not None}

    def _begin(self, timeout: object, deadline: object) -> Result:
        if not self.hosts_in_step:
            raise AnsibleActionFail("The connectivity test needs the hosts in step: use the linear strategy.")
        batch = self.variables["ansible_play_batch"]
        hosts = [host for host in batch if self.layout.is_node(host) or self.layout.is_etcd_only(host)]
        if not hosts or len(hosts) > _MOST_HOSTS:
            raise AnsibleActionFail(f"The connectivity test needs 1 to {_MOST_HOSTS} of the cluster's hosts.")
        wait = _seconds("kube_netprep_connectivity_timeout", timeout, 1, 60)
        lifetime = 120 + 10 * wait + 15 * math.ceil(len(hosts) / self.variables["ansible_forks"])
        if word(deadline) not in ("", "0"):
            lifetime = _seconds("kube_netprep_connectivity_deadline", deadline, 1, 86_400)
        numbers = {} if self.check_mode else {host: number for number, host in enumerate(hosts, 1)}
        self._notebook.open()
        self._notebook.write(
            "run", {"id": secrets.token_hex(8), "numbers": numbers, "timeout": wait, "lifetime": lifetime}
        )
        self._notebook.write("secret", secrets.token_hex(32))
        return {}

    def _start(self) -> Result:
        if self._number is None:
            return {}
        try:
            # Managing the firewall would need the list of all nodes, and is no part of the test.
            options = {name: value for name, value in self.host_options().items() if name != "manage_firewall"}
        except AnsibleError as error:
            return self._give_up(str(error))
        settings = {"timeout": self._run["timeout"], "lifetime": self._run["lifetime"], "number": self._number}
        settings["cross_subnet"] = kubespray.tunnels_only_across_subnets(self.rendered, options)
        result = self._visit("start", {**settings, "secret": self._notebook.read("secret")}, options)
        if "host" in result:
            is_kubespray = self.layout.has(("kube_node", "kube-node", "kube_control_plane", "kube-master"))
            renamed = is_kubespray and flag(self.rendered.get("override_system_hostname"), default=True)
            member: Member = {
                "number": self._number,
                "is_server": bool({"control_plane", "etcd"}.intersection(map(word, items(options.get("node_roles"))))),
                "keeps_hostname": not renamed,
                "host": result["host"],
            }
            self._notebook.write(f"member-{self._number}", member)
        return {}

    def _plan(self) -> Result:
        self._notebook.tear_out("secret")
        plan = orders.plan(self._pages("member"))
        for host, order in plan.orders.items():
            self._notebook.write(f"order-{self._run['numbers'][host]}", order)
        self._notebook.write("findings", plan.findings)
        return {}

    def _probe(self) -> Result:
        order = self._notebook.read(f"order-{self._number}")
        if order is not None and self._visit("probe", {"order": order}):
            self._notebook.write(f"ordered-{self._number}", time.time())
            self._notebook.stamp("last-order")
        return {}

    def _collect(self) -> Result:
        ordered = self._notebook.read(f"ordered-{self._number}")
        if ordered is not None:
            # The last host to get its order needs this long to try every peer.
            settle = self._notebook.stamped("last-order") + 1.5 * self._run["timeout"] - time.time()
            if result := self._visit("collect", {"settle": max(0, settle)}):
                self._notebook.write(f"report-{self._number}", {**result["report"], "ordered": ordered})
        return {}

    def _visit(self, step: str, visit: Data, options: Options | None = None) -> Result:
        """Return the host's answer. A host that gives none is noted for the report, and the others go on."""
        arguments = {**(options or {}), _VISIT: json.dumps({**visit, "step": step, "run": self._run["id"]})}
        try:
            try:
                result = self.run_module(arguments, keep=False, secret="secret" in visit)
            finally:
                self.remove_uploads()
        except AnsibleError as error:
            return self._give_up(str(error), unreachable=isinstance(error, AnsibleConnectionFailure))
        return self._give_up(result["msg"]) if result["failed"] else result

    def line_without_upload(self, command: str, *, has_input: bool) -> str:
        """Use the responder's own binary, since the test leaves no copy on a host that has none."""
        if member := self._notebook.read(f"member-{self._number}"):
            process, started = member["host"]["process"]
            return shell.run_again(process, started, command, has_input=has_input)
        return super().line_without_upload(command, has_input=has_input)

    def _give_up(self, message: str, *, unreachable: bool = False) -> Result:
        self._notebook.write(f"error-{self._number}", {"msg": message.strip(), "unreachable": unreachable})
        return {}

    def _report(self, json_file: str | None, markdown_file: str | None) -> Result:
        evidence = Evidence(self._pages("member"), self._pages("order"), self._pages("report"), self._run["timeout"])
        errors = self._pages("error")
        for host in set(self._run["numbers"]).difference(evidence.reports, errors):
            errors[host] = {"msg": "the host left the play before the test ended", "unreachable": False}
        known = [*self._notebook.read("findings"), *report.absentees(errors), *self._left_out()]
        self._notebook.discard()

        summary, marks = report.build(evidence, known)
        hosts = list(self._run["numbers"])
        # A result would reach the terminal as escaped JSON.
        Display().display(render.text(summary, hosts, marks))
        if json_file:
            write_file(json_file, json.dumps(summary, indent=2) + "\n")
        if markdown_file:
            write_file(markdown_file, render.markdown(summary, hosts, marks))
        return {"summary": summary, "verdict": render.verdict(summary)}

    def _left_out(self) -> list[Finding]:
        if self.check_mode:
            message = "Nothing was tested, because check mode sends no packet."
            return [finding("not_tested", [], message, "Run without --check. The test changes nothing that lasts.")]
        scope, tested = self.scope(), self._run["numbers"]
        cluster = [*scope.near(), *scope.rest, *filter(self.layout.is_etcd_only, self.layout.members(["etcd"]))]
        if others := sorted({host for host in cluster if host not in tested}):
            message = f"Not tested, because --limit, serial or an earlier failure left them out: {names(others)}."
            # One host alone has no peer, and a play that tested nothing must not pass.
            code = "not_tested" if len(tested) > 1 else "not_examined"
            return [finding(code, others, message, "Test all hosts at once. That is safe on a live cluster.")]
        if len(tested) == 1:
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
