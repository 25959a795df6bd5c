---
# These only spare a host the tasks that it cannot need. When one is true, the role's plugin has the last word.
kube_netprep_mode_is_open: >-
  {{ kube_netprep_options.kube_proxy_mode | default(kube_proxy_mode) | default('') | string | trim | lower
     not in ['iptables', 'ipvs', 'nftables'] }}

kube_netprep_node_groups: [k8s_cluster, kube_control_plane, kube_node, calico_rr, kube-master, kube-node, calico-rr]
kube_netprep_may_be_outside: >-
  {{ kube_netprep_node_groups | select('in', groups) | list | length > 0
     and kube_netprep_node_groups | select('in', group_names) | list | length == 0 }}

kube_netprep_may_need_peers: >-
  {{ kube_netprep_options.manage_firewall | default(false) | string | trim | lower not in ['', 'none', 'false', 'no'] }}
