"""What all steps of a switch share."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ansible import constants
from ansible.utils.display import Display

from ..connectivity.notebook import Notebook
from ..role.action import RoleAction
from ..text import line
from .plan import Plan


class Run(RoleAction):
    @cached_property
    def notebook(self) -> Notebook:
        return Notebook(Path(constants.DEFAULT_LOCAL_TMP, f"kube_netprep-switch-{self.play_id}"))

    @cached_property
    def settings(self) -> dict[str, Any]:
        return dict(self.notebook.read("settings"))

    @cached_property
    def plan(self) -> Plan:
        plan: Plan = self.notebook.read("plan")
        return plan

    @property
    def goes_back(self) -> bool:
        return self.notebook.read("back") is not None

    @property
    def mode(self) -> str:
        """The mode that nodes are now taken to."""
        return self.plan["old"] if self.goes_back else self.plan["new"]

    def note(self, kind: str, value: Any, host: str = "") -> None:
        self.notebook.write(f"{kind}-{quote(host or self.host, safe='')}", value)

    def noted(self, kind: str, host: str = "") -> Any:
        return self.notebook.read(f"{kind}-{quote(host or self.host, safe='')}")

    def all_noted(self, kind: str) -> dict[str, Any]:
        pages = {host: self.noted(kind, host) for host in self.settings["hosts"]}
        return {host: page for host, page in pages.items() if page is not None}

    def add_trouble(self, lines: Iterable[str]) -> None:
        self.notebook.write("trouble", [*(self.notebook.read("trouble") or []), *lines])


def say(lines: Iterable[str]) -> None:
    """Print lines, since a result would reach the terminal as escaped JSON. Text from a host cannot steer it."""
    Display().display("\n".join(" " * (len(text) - len(text.lstrip())) + line(text) for text in lines))
