---
- name: Look at the host as kubeadm will find it
  kube_netprep_role:
    step: preflight
  register: kube_netprep_result

- name: Publish the result
  ansible.builtin.import_tasks: publish.yml
