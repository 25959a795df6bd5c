"""The steps of the kube_netprep role, which are no interface of their own."""

from __future__ import annotations

from collections.abc import Callable

import jinja2

from ..plugin_utils.audit import audit_steps
from ..plugin_utils.inventory import defaults
from ..plugin_utils.role import auto, peers, steps
from ..plugin_utils.role.action import RoleAction
from ..plugin_utils.values import Result

# Ansible imports this file before it forks. Each later task then finds Jinja's patterns compiled already.
jinja2.Environment(trim_blocks=True).parse("")

_STEPS: dict[str, Callable[..., Result]] = {
    "find_kubespray": lambda __, checkout: {"role": defaults.find(checkout)},
    "survey": steps.survey,
    "look": auto.look,
    "decide": auto.decide,
    "plan_peers": peers.plan,
    "look_at_peer": peers.look,
    "gather_peers": peers.gather,
    "apply": steps.apply,
    "preflight": steps.preflight,
    "reset": steps.reset,
    "examine": audit_steps.examine,
    "report": audit_steps.report,
}


class ActionModule(RoleAction):
    def perform(self) -> Result:
        args = self.args
        return _STEPS[args.pop("step")](self, **args)
