---
- name: Read the host's place in the cluster
  kube_netprep_role:
    step: survey
    chooses_mode: false
  register: kube_netprep_survey

- name: Undo the preparation and remove what kube-proxy left
  kube_netprep_role:
    step: reset
  when: kube_netprep_survey.member
  register: kube_netprep_result
