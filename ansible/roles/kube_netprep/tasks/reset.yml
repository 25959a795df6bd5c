---
- name: Undo the preparation and remove what kube-proxy left
  kube_netprep_role:
    step: reset
  register: kube_netprep_result
