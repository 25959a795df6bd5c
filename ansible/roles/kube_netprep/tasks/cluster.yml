---
- name: Read the host's place in the cluster
  kube_netprep_role:
    step: survey
    chooses_mode: "{{ kube_netprep_chooses_mode | default(true) }}"
  register: kube_netprep_survey

- name: Choose one mode for the cluster
  ansible.builtin.include_tasks: auto.yml
  when: kube_netprep_survey.auto

- name: Find the addresses of the cluster's nodes
  ansible.builtin.include_tasks: peers.yml
  when: kube_netprep_survey.peers
