---
- name: Read the nodes' addresses from the inventory  # noqa: run-once[task]
  kube_netprep_role:
    step: plan_peers
  run_once: true
  register: kube_netprep_peer_plan

- name: Ask the nodes for what the inventory does not say
  kube_netprep_role:
    step: look_at_peer
    host: "{{ kube_netprep_host }}"
  delegate_to: "{{ kube_netprep_host }}"
  loop: "{{ kube_netprep_peer_plan.looks[inventory_hostname] | default([]) }}"
  loop_control:
    loop_var: kube_netprep_host
  register: kube_netprep_peer_looks
  ignore_errors: true
  ignore_unreachable: true

- name: Put the addresses together  # noqa: run-once[task]
  kube_netprep_role:
    step: gather_peers
  run_once: true
  register: kube_netprep_peers

- name: Keep the addresses for later batches  # noqa: run-once[task]
  ansible.builtin.set_fact:
    kube_netprep_peers_found: "{{ kube_netprep_peers.found }}"
  run_once: true
  delegate_to: localhost
  delegate_facts: true
