---
- name: Consult the cluster, unless the host's own variables settle everything
  ansible.builtin.include_tasks: cluster.yml
  vars:
    kube_netprep_chooses_mode: false
  when: kube_netprep_may_be_outside or kube_netprep_may_need_peers
  register: kube_netprep_surveyed

- name: Look at the host as kubeadm will find it
  kube_netprep_role:
    step: preflight
  when: kube_netprep_surveyed is skipped or kube_netprep_survey.member
  register: kube_netprep_result

- name: Publish the result
  ansible.builtin.import_tasks: publish.yml
