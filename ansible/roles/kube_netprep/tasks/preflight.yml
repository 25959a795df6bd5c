---
- name: Read the host's place in the cluster
  kube_netprep_role:
    step: survey
    chooses_mode: false
  register: kube_netprep_survey

- name: Look at the host as kubeadm will find it
  kube_netprep_role:
    step: preflight
  when: kube_netprep_survey.member
  register: kube_netprep_result

- name: Publish the result
  ansible.builtin.import_tasks: publish.yml
