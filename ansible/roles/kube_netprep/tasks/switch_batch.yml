---
- name: List the Services, and drain if asked to  # noqa: run-once[task]
  kube_netprep_switch:
    step: ready
    nodes: "{{ kube_netprep_switch_nodes }}"
  run_once: true
  delegate_to: "{{ kube_netprep_switch_chosen.control }}"

- name: Hold new connections to Services
  kube_netprep_switch:
    step: hold
    nodes: "{{ kube_netprep_switch_nodes }}"

- name: Restart kube-proxy in the other mode  # noqa: run-once[task]
  kube_netprep_switch:
    step: relabel
    nodes: "{{ kube_netprep_switch_nodes }}"
  run_once: true
  delegate_to: "{{ kube_netprep_switch_chosen.control }}"

- name: Wait until kube-proxy has written its rules
  kube_netprep_switch:
    step: wait
    nodes: "{{ kube_netprep_switch_nodes }}"

- name: Say how the nodes fared  # noqa: run-once[task]
  kube_netprep_switch:
    step: settle
    nodes: "{{ kube_netprep_switch_nodes }}"
  run_once: true
  delegate_to: "{{ kube_netprep_switch_chosen.control }}"
  register: kube_netprep_switch_settled

- name: Test the cluster
  when: kube_netprep_switch_settled.test
  block:
    - name: Ask the doctor
      ansible.builtin.include_tasks: doctor.yml
      vars:
        kube_netprep_doctor_fail: false

    - name: Stop if the doctor found a fault  # noqa: run-once[task]
      kube_netprep_switch:
        step: judge
        nodes: "{{ kube_netprep_switch_nodes }}"
        doctor: "{{ kube_netprep_doctor }}"
      run_once: true
