"""Turns what an inventory says of a host into the module's options."""

from __future__ import annotations

from collections.abc import Mapping

from ansible.errors import AnsibleActionFail

from . import kubespray
from .layout import Layout
from .values import Options, Variables, word


def module_options(host: str, variables: Variables, layout: Layout, mode: str = "") -> Options:
    """Return the options for a host with these templated variables. A mode, if given, is the cluster's."""
    overrides = own_options(variables)
    if mode:
        overrides["kube_proxy_mode"] = mode
    return {**kubespray.options(variables, overrides, runs_kube_vip=layout.may_be_control_plane(host)), **overrides}


def own_options(variables: Variables) -> Options:
    options = variables.get("kube_netprep_options") or {}
    if not isinstance(options, Mapping):
        raise AnsibleActionFail("kube_netprep_options must be a mapping.")
    return dict(options)


def requested_mode(options: Options) -> str:
    """Return a mode of kube-proxy, or auto. Whether there is a kube-proxy at all is for the module to say."""
    return word(options.get("kube_proxy_mode")) or "auto"
