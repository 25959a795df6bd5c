---
- name: Look at the hosts outside the play
  kube_netprep_role:
    step: look
    host: "{{ kube_netprep_host }}"
  delegate_to: "{{ kube_netprep_host }}"
  loop: "{{ kube_netprep_survey.far }}"
  loop_control:
    loop_var: kube_netprep_host
  register: kube_netprep_far
  ignore_errors: true
  ignore_unreachable: true

- name: Decide the mode with them  # noqa: run-once[task]
  kube_netprep_role:
    step: decide
    looks: [near, far]
  run_once: true
  register: kube_netprep_cluster
