---
- name: Consult the cluster, unless the host's own variables settle everything
  ansible.builtin.include_tasks: cluster.yml
  when: kube_netprep_mode_is_open or kube_netprep_may_be_outside or kube_netprep_may_need_peers
  register: kube_netprep_surveyed

# The plugin has its short name throughout, which also resolves in a plain checkout.
- name: Prepare the host for Kubernetes networking
  kube_netprep_role:
    step: apply
  when: kube_netprep_surveyed is skipped or kube_netprep_survey.member
  register: kube_netprep_result

- name: Publish the result
  ansible.builtin.import_tasks: publish.yml
