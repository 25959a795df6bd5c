"""Adds to each host of a corpus of kubespray inventories the options that the role would pass."""

import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "plugins"))

from plugin_utils.inventory import inventory
from plugin_utils.inventory.layout import Layout

DEFAULTS = {"kube_proxy_mode": "ipvs", "kube_network_plugin": "calico", "enable_nodelocaldns": True}
GROUPS = {"k8s_cluster": [], "kube_control_plane": [], "kube_node": [], "etcd": []}

for line in Path(sys.argv[1]).read_text().splitlines():
    host = json.loads(line)
    layout = Layout({**GROUPS, **{name: ["host"] for name in host["groups"]}})
    if layout.is_node("host"):
        host["options"] = inventory.module_options("host", {**DEFAULTS, **host["vars"]}, layout, None)
    print(json.dumps(host))
