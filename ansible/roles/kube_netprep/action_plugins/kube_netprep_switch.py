"""Gives the role its action plugin in a plain checkout. In the collection, Ansible ignores this folder."""

import importlib
import sys
import types
from pathlib import Path

_package = types.ModuleType("kube_netprep_plugins")
_package.__path__ = [str(Path(__file__).resolve().parents[3] / "plugins")]
sys.modules.setdefault(_package.__name__, _package)

ActionModule = importlib.import_module(f"{_package.__name__}.action.kube_netprep_switch").ActionModule
