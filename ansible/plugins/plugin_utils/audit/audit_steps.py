"""The role's steps for the audit."""

from __future__ import annotations

import json

from ansible.utils.display import Display

from ..inventory import inventory
from ..role import cluster, steps
from ..role.action import RoleAction
from ..values import Result, write_file
from . import audit, outline, render


def examine(action: RoleAction) -> Result:
    if not steps.is_member(action):
        return {"outside": True}
    result = steps.dry_run(action)
    in_nftables = result
    # The module knows what the plugin and kube-vip need in that mode, so it is asked.
    if result.get("proxy_mode") in ("iptables", "ipvs") and result["proxy_modes"]["nftables"]["viable"]:
        in_nftables = steps.dry_run(action, "nftables")
    asked = inventory.requested_mode(action.host_options())
    examined = audit.examine(result, asked, in_nftables)
    sighting = examined.get("sighting", {})
    # A mode that the inventory sets hides the one that a new host would pick, which is what auto goes by.
    if asked != "auto" and sighting.get("picks") in cluster.MODES and not cluster.has_mode(sighting):
        examined["picks_alone"] = steps.dry_run(action, "auto").get("proxy_mode", sighting["picks"])
    return {**examined, "etcd_only": action.layout.is_etcd_only(action.host)}


def report(action: RoleAction, json_file: str | None, markdown_file: str | None) -> Result:
    hostvars = action.variables["hostvars"]
    lost = {"msg": "The host left the play before it was examined."}
    hosts = action.variables["ansible_play_batch"]
    registered = {host: hostvars[host].get("kube_netprep_examined", lost) for host in hosts}
    scope = action.scope()
    whole = audit.report(registered, [host for host in scope.near() + scope.rest if host not in registered])
    # A result would reach the terminal as escaped JSON.
    Display().display(render.text(whole))
    if json_file:
        write_file(json_file, json.dumps(whole, indent=2) + "\n")
    if markdown_file:
        write_file(markdown_file, render.markdown(whole))
    totals = {**whole["totals"], "can_move_to_nftables": whole["nftables"]["answer"]}
    # An audit of nothing must not pass.
    failing = audit.failing(whole) if whole["hosts"] else list(hosts)
    return {"totals": totals, "failing": failing, "summary": outline.summary(whole)}
