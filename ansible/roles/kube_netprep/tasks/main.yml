---
- name: Consult the cluster, unless the host's own variables settle everything
  ansible.builtin.include_tasks: cluster.yml
  # One expression without a filter, because Ansible compiles each variable's template and loads all filters anew for every task.
  when: >-
    (kube_netprep_kube_proxy_mode if kube_netprep_kube_proxy_mode is defined
     else kube_netprep_options.kube_proxy_mode if kube_netprep_options.kube_proxy_mode is defined
     else kube_proxy_mode is defined and kube_proxy_mode) not in ('iptables', 'ipvs', 'nftables')
    or kube_netprep_manage_firewall is defined or kube_netprep_options.manage_firewall is defined
  register: kube_netprep_surveyed

# The plugin has its short name throughout, which also resolves in a plain checkout.
# It skips a host outside the cluster by itself, which is quicker than a condition.
- name: Prepare the host for Kubernetes networking
  kube_netprep_role:
    step: apply
  register: kube_netprep_result

- name: Publish the result
  ansible.builtin.import_tasks: publish.yml
