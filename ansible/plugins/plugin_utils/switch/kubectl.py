"""Runs kubectl with the admin's kubeconfig, on the host at the other end of the connection."""

from __future__ import annotations

import json
import shlex
from typing import Any

from ansible.errors import AnsibleActionFail

from ..text import line
from ..transport.internals import Action
from .objects import Object

_BEGINS = "kube_netprep-kubectl:"
# sudo may leave out the directory in which kubespray puts its programs.
_KUBECTL = "PATH=$PATH:/usr/local/bin:/opt/bin kubectl --kubeconfig=/etc/kubernetes/admin.conf --namespace=kube-system"


class Kubectl:
    def __init__(self, action: Action) -> None:
        self._action = action

    def run(self, *words: str, given: Object | None = None, limit: str = "60s") -> str:
        """Return what kubectl prints. Its warnings stay out of that, also where SSH joins the two streams."""
        feed = f"printf %s {shlex.quote(json.dumps(given))} | " if given else ""
        command = f"{feed}{_KUBECTL} --request-timeout={limit} {shlex.join(words)}"
        done = self._action.execute(f'echo {_BEGINS}; {{ e=$({command} 2>&1 >&3); }} 3>&1 || {{ echo "$e"; false; }}')
        said = str(done["stdout"]).partition(_BEGINS)[2].strip()
        if done["rc"] != 0:
            raise AnsibleActionFail(f"kubectl {words[0]} failed: {line(said or done['stderr'])[-600:]}")
        return said

    def get(self, *words: str) -> list[Object]:
        """Return the objects that exist."""
        said = self.run("get", *words, "--ignore-not-found", "--output=json")
        found = json.JSONDecoder().raw_decode(said)[0] if said.startswith("{") else {"items": []}
        return list(found.get("items", [found]))

    def patch(self, kind: str, name: str, patch: Any) -> None:
        self.run(
            "patch", kind, name, f"--type={'json' if isinstance(patch, list) else 'merge'}", "-p", json.dumps(patch)
        )

    def create(self, found: Object) -> None:
        if not self.get(found["kind"], found["metadata"]["name"]):
            self.run("create", "--filename=-", given=found)
