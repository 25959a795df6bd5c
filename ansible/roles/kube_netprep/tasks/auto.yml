---
- name: Look at the play's hosts and the control plane
  kube_netprep_role:
    step: look
    host: "{{ kube_netprep_host }}"
  delegate_to: "{{ kube_netprep_host }}"
  loop: "{{ kube_netprep_survey.near }}"
  loop_control:
    loop_var: kube_netprep_host
  register: kube_netprep_near
  ignore_errors: true
  ignore_unreachable: true

- name: Decide the mode  # noqa: run-once[task]
  kube_netprep_role:
    step: decide
    looks: [near]
  run_once: true
  register: kube_netprep_cluster

- name: Ask the rest of a cluster that has no mode yet
  ansible.builtin.include_tasks: auto_beyond_play.yml
  when: kube_netprep_cluster.decision.mode is not defined

- name: Keep the decision for later batches  # noqa: run-once[task]
  ansible.builtin.set_fact:
    kube_netprep_decision: "{{ kube_netprep_cluster.decision }}"
  run_once: true
  delegate_to: localhost
  delegate_facts: true

- name: Set kube_proxy_mode on every host  # noqa: run-once[task] var-naming[no-role-prefix]
  ansible.builtin.set_fact:
    kube_proxy_mode: "{{ kube_netprep_cluster.decision.mode }}"
  run_once: true
  when: kube_netprep_cluster.decision.mode != 'none'
