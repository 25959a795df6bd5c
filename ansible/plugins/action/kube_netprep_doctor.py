"""The steps of the role's doctor, which are no interface of their own."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

from ansible.errors import AnsibleError

from ..plugin_utils.connectivity import orders, render
from ..plugin_utils.connectivity.evidence import Evidence
from ..plugin_utils.connectivity.model import Data, Finding, Member
from ..plugin_utils.connectivity.visits import Visits
from ..plugin_utils.doctor import case
from ..plugin_utils.text import line, literal
from ..plugin_utils.values import Options


class ActionModule(Visits):
    title = "The doctor"
    prefix = "kube_netprep_doctor"
    tests_one_host = True

    @property
    def _request(self) -> Data:
        return {name: str(self.settings[name] or "").strip() for name in ("pod", "target")}

    def start(self) -> None:
        options: Options = {}
        # The doctor needs no variable, so one that is broken must not stop it.
        with suppress(AnsibleError):
            options = {name: value for name, value in self.host_options().items() if name == "ignore_findings"}
        visit = {"doctor": {"host": self.host, **self._request}}
        self.start_responder(visit, options, is_server=False, keeps_hostname=False)

    def plan(self, members: Mapping[str, Member]) -> orders.Plan:
        return case.plan(members)

    def conclude(self, evidence: Evidence, known: list[Finding]) -> tuple[Data, str, str, str]:
        unjudged = {"summary": "The cluster's network was not examined.", "tested": "", "judged": {}}
        diagnosis = {**unjudged, **self.judge(case.of(evidence, known, self._request), doctor={})}
        summary, ending = diagnosis["summary"], list(filter(None, [diagnosis["tested"], render.last_line(diagnosis)]))
        text = ["", line(summary), *render.findings_text(diagnosis), "", *map(line, ending), ""]
        markdown = ["# kube_netprep doctor", "", literal(summary), *render.findings_markdown(diagnosis)]
        markdown += ["", "## What was tested", "", *(f"- {literal(sentence)}" for sentence in ending), ""]
        return diagnosis, summary, "\n".join(text), "\n".join(markdown)
