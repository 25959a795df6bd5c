"""The steps of the role's connectivity test, which are no interface of their own."""

from __future__ import annotations

from ..plugin_utils.connectivity import mtu, render, report
from ..plugin_utils.connectivity.evidence import Evidence
from ..plugin_utils.connectivity.model import Data, Finding
from ..plugin_utils.connectivity.visits import Visits
from ..plugin_utils.inventory import kubespray
from ..plugin_utils.values import flag, items, without, word


class ActionModule(Visits):
    title = "The connectivity test"
    prefix = "kube_netprep_connectivity"

    def start(self) -> None:
        # Managing the firewall would need the list of all nodes, and is no part of the test.
        options = without(self.host_options(), "manage_firewall")
        is_kubespray = self.layout.has(("kube_node", "kube-node", "kube_control_plane", "kube-master"))
        self.start_responder(
            {"cross_subnet": kubespray.tunnels_only_across_subnets(self.rendered, options)},
            options,
            is_server=bool({"control_plane", "etcd"}.intersection(map(word, items(options.get("node_roles"))))),
            keeps_hostname=not (is_kubespray and flag(self.rendered.get("override_system_hostname"), default=True)),
        )

    def conclude(self, evidence: Evidence, known: list[Finding]) -> tuple[Data, str, str, str]:
        draft, marks = report.draft(evidence, known)
        path_mtu, pod_mtu = mtu.measure(evidence)
        summary = {**self.judge(draft), "pairs": len(marks), "path_mtu": path_mtu, "pod_mtu": pod_mtu}
        hosts = list(self.settings["numbers"])
        texts = render.text(summary, hosts, marks), render.markdown(summary, hosts, marks)
        return summary, render.verdict(summary), *texts
