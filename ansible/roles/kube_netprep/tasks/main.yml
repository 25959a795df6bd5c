---
- name: Consult the cluster, unless the host's own variables settle everything
  ansible.builtin.include_tasks: cluster.yml
  when: kube_netprep_mode_is_open or kube_netprep_may_need_peers
  register: kube_netprep_surveyed

# The plugin has its short name throughout, which also resolves in a plain checkout.
# It skips a host outside the cluster by itself, which is quicker than a condition.
- name: Prepare the host for Kubernetes networking
  kube_netprep_role:
    step: apply
  register: kube_netprep_result

- name: Publish the result
  ansible.builtin.import_tasks: publish.yml
