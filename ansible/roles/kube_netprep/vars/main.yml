---
# These only spare a host the tasks that it cannot need. When one is true, the role's plugin has the last word.
# They use no filter, because the first filter in a task makes Ansible load them all.
kube_netprep_may_be_outside: >-
  {{ 'k8s_cluster' not in group_names
     and ('k8s_cluster' in groups or 'kube_node' in groups or 'kube-node' in groups or 'etcd' in groups) }}

kube_netprep_may_need_peers: >-
  {{ kube_netprep_manage_firewall is defined
     or kube_netprep_options.manage_firewall is defined and kube_netprep_options.manage_firewall not in [false, none] }}
