"""Adds the hosts to the groups that kubespray builds at run time. Only groups.yml uses it.

add_host would print a line for each host. So would group_by, which also misses the hosts outside --limit.
"""

from __future__ import annotations

import importlib
import sys
import types
from pathlib import Path
from typing import Any

from ansible.plugins.lookup import LookupBase

# Beside the playbooks, this is found in a plain checkout too, where the collection cannot be imported by name.
_package = types.ModuleType("kube_netprep_playbook_plugins")
_package.__path__ = [str(Path(__file__).resolve().parents[2] / "plugins")]
sys.modules.setdefault(_package.__name__, _package)
internals = importlib.import_module(f"{_package.__name__}.plugin_utils.transport.internals")
layout = importlib.import_module(f"{_package.__name__}.plugin_utils.inventory.layout")


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: dict[str, Any], **kwargs: Any) -> list[bool]:
        for host, groups in layout.Layout(variables["groups"]).missing_memberships().items():
            internals.add_to_groups(variables, host, groups)
        return [True]
