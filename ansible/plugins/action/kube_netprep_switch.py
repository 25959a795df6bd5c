"""The steps of the role's switch of kube-proxy's mode, which are no interface of their own."""

from __future__ import annotations

from collections.abc import Callable

from ansible.errors import AnsibleError

from ..plugin_utils.switch import looking, moving, on_nodes
from ..plugin_utils.switch.run import Run
from ..plugin_utils.text import line
from ..plugin_utils.values import Result

_ON_NODES: dict[str, Callable[..., Result]] = {
    "look": on_nodes.look,
    "assess": on_nodes.assess,
    "prepare": on_nodes.prepare,
    "hold": on_nodes.hold,
    "wait": on_nodes.wait,
    "tidy": on_nodes.tidy,
}
_ONCE: dict[str, Callable[..., Result]] = {
    "begin": looking.begin,
    "choose": looking.choose,
    "read": looking.read,
    "decide": looking.decide,
    "save": moving.save,
    "divide": moving.divide,
    "ready": moving.ready,
    "relabel": moving.relabel,
    "settle": moving.settle,
    "judge": moving.judge,
    "commit": moving.commit,
    "turn": moving.turn,
    "restore": moving.restore,
    "close": moving.close,
    "conclude": moving.conclude,
}


class ActionModule(Run):
    def perform(self) -> Result:
        args = self.args
        step = args.pop("step")
        if step in _ON_NODES and self.host not in self.settings["hosts"]:
            return {}
        try:
            return {**_ON_NODES, **_ONCE}[step](self, **args)
        except AnsibleError as error:
            # Even a host that has become unreachable must stay in the play, or the way back could not run.
            if step in _ON_NODES:
                self.note("error", line(error.message))
                return {}
            if step != "begin":
                self.add_trouble(error.message.split("\n"))
            return {"failed": True, "msg": line(error.message)}
