---
# The plugin has its short name throughout, which also resolves in a plain checkout.
- name: Read the kube-proxy mode
  kube_netprep_role:
    step: survey
  register: kube_netprep_survey

- name: Choose one mode for the cluster
  ansible.builtin.include_tasks: auto.yml
  when: kube_netprep_survey.auto | default(false)

- name: Prepare the host for Kubernetes networking
  kube_netprep_role:
    step: apply
  register: kube_netprep_result

- name: Publish the result
  ansible.builtin.import_tasks: publish.yml
