---
- name: Save kube-proxy's objects as they are  # noqa: run-once[task]
  kube_netprep_switch:
    step: save
  run_once: true
  delegate_to: "{{ kube_netprep_switch_chosen.control }}"
  register: kube_netprep_switch_saved

- name: Move the nodes
  when: kube_netprep_switch_saved.moves
  any_errors_fatal: true
  block:
    - name: Prepare each node for the new mode
      kube_netprep_switch:
        step: prepare

    - name: Let the two modes run side by side  # noqa: run-once[task]
      kube_netprep_switch:
        step: divide
      run_once: true
      delegate_to: "{{ kube_netprep_switch_chosen.control }}"

    - name: Move a batch
      ansible.builtin.include_tasks: switch_batch.yml
      loop: "{{ kube_netprep_switch_plan.batches }}"
      loop_control:
        loop_var: kube_netprep_switch_nodes

    - name: Write the new mode into kube-proxy's ConfigMap  # noqa: run-once[task]
      kube_netprep_switch:
        step: commit
      run_once: true
      delegate_to: "{{ kube_netprep_switch_chosen.control }}"

  rescue:
    - name: Turn back  # noqa: run-once[task]
      kube_netprep_switch:
        step: turn
      run_once: true

- name: Leave the cluster as its installer made it
  when: kube_netprep_switch_saved.moves
  block:
    - name: Restore kube-proxy's DaemonSet  # noqa: run-once[task]
      kube_netprep_switch:
        step: restore
      run_once: true
      delegate_to: "{{ kube_netprep_switch_chosen.control }}"
      register: kube_netprep_switch_restored

    - name: Take a batch back
      ansible.builtin.include_tasks: switch_batch.yml
      loop: "{{ kube_netprep_switch_restored.batches }}"
      loop_control:
        loop_var: kube_netprep_switch_nodes

    - name: Remove what the other mode has left
      kube_netprep_switch:
        step: tidy

    - name: Remove the switch's own objects  # noqa: run-once[task]
      kube_netprep_switch:
        step: close
      run_once: true
      delegate_to: "{{ kube_netprep_switch_chosen.control }}"

- name: Report on the switch  # noqa: run-once[task]
  run_once: true
  block:
    - name: Write the report of the switch
      kube_netprep_switch:
        step: conclude
      register: kube_netprep_switch_report

    - name: Publish the report of the switch
      ansible.builtin.set_fact:
        kube_netprep_switch: "{{ kube_netprep_switch_report.summary }}"

    - name: Fail if the switch did
      ansible.builtin.fail:
        msg: "{{ kube_netprep_switch_report.trouble }}"
      when: kube_netprep_switch_report.trouble != ''
