---
- name: Begin the switch  # noqa: run-once[task]
  kube_netprep_switch:
    step: begin
    batch: "{{ kube_netprep_switch_batch }}"
    drain: "{{ kube_netprep_switch_drain }}"
    timeout: "{{ kube_netprep_switch_timeout }}"
  run_once: true

- name: Look at how each node's Services are used
  kube_netprep_switch:
    step: look

- name: Choose the host that runs kubectl  # noqa: run-once[task]
  kube_netprep_switch:
    step: choose
  run_once: true
  register: kube_netprep_switch_chosen

- name: Read kube-proxy's objects  # noqa: run-once[task]
  kube_netprep_switch:
    step: read
  run_once: true
  delegate_to: "{{ kube_netprep_switch_chosen.control }}"
  register: kube_netprep_switch_read

- name: Find the nodes' addresses for a managed firewall
  ansible.builtin.include_tasks: cluster.yml
  vars:
    kube_netprep_chooses_mode: false
  when: kube_netprep_may_need_peers

- name: Find what stands against the new mode
  kube_netprep_switch:
    step: assess

- name: Ask the doctor before any change
  ansible.builtin.include_tasks: doctor.yml
  vars:
    kube_netprep_doctor_fail: false
  when: kube_netprep_switch_read.gate and not ansible_check_mode

- name: Print the plan, or refuse  # noqa: run-once[task]
  kube_netprep_switch:
    step: decide
    doctor: "{{ kube_netprep_doctor if kube_netprep_switch_read.gate and not ansible_check_mode else {} }}"
  run_once: true
  register: kube_netprep_switch_plan

- name: Publish the plan  # noqa: run-once[task]
  ansible.builtin.set_fact:
    kube_netprep_switch: "{{ kube_netprep_switch_plan.summary }}"
  run_once: true

- name: Make the switch
  ansible.builtin.include_tasks: switch_moves.yml
  when: kube_netprep_switch_plan.acts
