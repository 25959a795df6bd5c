---
- name: Read the host's place in the cluster
  kube_netprep_role:
    step: survey
    chooses_mode: true
  register: kube_netprep_survey

- name: Choose one mode for the cluster
  ansible.builtin.include_tasks: auto.yml
  when: kube_netprep_survey.auto
