"""Adds to each host of a corpus of kubespray inventories the options that the role would pass."""

import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "plugins"))

from plugin_utils import kubespray

DEFAULTS = {"kube_proxy_mode": "ipvs", "kube_network_plugin": "calico", "enable_nodelocaldns": True}
GROUPS = {"k8s_cluster": [], "kube_control_plane": [], "kube_node": [], "etcd": []}

for line in Path(sys.argv[1]).read_text().splitlines():
    host = json.loads(line)
    if kubespray.in_cluster(GROUPS, host["groups"]):
        host["options"] = kubespray.module_options({**DEFAULTS, **host["vars"]}, GROUPS, host["groups"])
    print(json.dumps(host))
