"""Changes kube-proxy's configuration as little as a mode needs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import yaml
from ansible.errors import AnsibleActionFail

Settings = dict[str, Any]


def parse(text: str) -> Settings:
    try:
        settings = yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise AnsibleActionFail(f"config.conf in the ConfigMap kube-proxy is not YAML: {error}") from None
    if not isinstance(settings, dict) or settings.get("kind") != "KubeProxyConfiguration":
        raise AnsibleActionFail("config.conf in the ConfigMap kube-proxy is no KubeProxyConfiguration.")
    return settings


def changes(current: Settings, mode: str, wanted: Iterable[Settings], node_port_addresses: list[str]) -> Settings:
    """Return the top-level keys to replace. wanted is each node's kube_proxy_config, which only ever adds."""
    gates, ipvs = dict(current.get("featureGates") or {}), dict(current.get("ipvs") or {})
    for config in wanted:
        gates.update(config.get("featureGates", {}))
        needs = config.get("ipvs", {})
        if needs.get("strictARP"):
            ipvs["strictARP"] = True
        if needs.get("excludeCIDRs"):
            ipvs["excludeCIDRs"] = list(dict.fromkeys([*(ipvs.get("excludeCIDRs") or []), *needs["excludeCIDRs"]]))
        if not ipvs.get("scheduler") and needs.get("scheduler", "rr") != "rr":
            ipvs["scheduler"] = needs["scheduler"]
    addresses = current.get("nodePortAddresses") or node_port_addresses
    new = {"mode": mode, "featureGates": gates, "ipvs": ipvs, "nodePortAddresses": addresses}
    return {key: value for key, value in new.items() if value and value != current.get(key)}


def rewritten(text: str, changed: Settings) -> str:
    """Return the text with these keys replaced. The other lines stay as they are, comments included."""
    expected, lines = {**parse(text), **changed}, text.split("\n")
    for key, value in changed.items():
        entry = yaml.safe_dump({key: value}).rstrip("\n").split("\n")
        first = next((i for i, line in enumerate(lines) if line.startswith(f"{key}:")), None)
        if first is None:
            end = len(lines) - (lines[-1] == "")
            lines[end:end] = entry
        else:
            after = (i for i in range(first + 1, len(lines)) if not lines[i].startswith((" ", "- ")))
            lines[first : next(after, len(lines))] = entry
    try:
        if yaml.safe_load(edited := "\n".join(lines)) == expected:
            return edited
    except yaml.YAMLError:
        pass
    # The text is JSON, or is laid out in some other way.
    return str(yaml.safe_dump(expected))


def differences(current: Mapping[str, Any], changed: Mapping[str, Any]) -> Settings:
    """Return what is new, with the keys of a section by their whole names."""
    flat = {}
    for key, value in changed.items():
        if isinstance(value, dict):
            before = current.get(key) or {}
            flat.update({f"{key}.{name}": item for name, item in value.items() if before.get(name) != item})
        else:
            flat[key] = value
    return flat
