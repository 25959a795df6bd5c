---
- name: Begin the connectivity test  # noqa: run-once[task]
  kube_netprep_connectivity:
    step: begin
    timeout: "{{ kube_netprep_connectivity_timeout }}"
    deadline: "{{ kube_netprep_connectivity_deadline }}"
  run_once: true

- name: Start a responder
  kube_netprep_connectivity:
    step: start

- name: Choose whom each host probes  # noqa: run-once[task]
  kube_netprep_connectivity:
    step: plan
  run_once: true
  register: kube_netprep_plan

- name: Set the responder probing
  kube_netprep_connectivity:
    step: probe

- name: Probe from the host that will judge  # noqa: run-once[task]
  kube_netprep_connectivity:
    step: gather
    judge: "{{ kube_netprep_plan.judge }}"
  delegate_to: "{{ kube_netprep_plan.judge }}"
  run_once: true
  register: kube_netprep_gathered

- name: Collect what the responder saw, and stop it
  kube_netprep_connectivity:
    step: collect

- name: Report on the network  # noqa: run-once[task]
  run_once: true
  block:
    - name: Write the connectivity report
      kube_netprep_connectivity:
        step: report
        json_file: "{{ kube_netprep_connectivity_json }}"
        markdown_file: "{{ kube_netprep_connectivity_markdown }}"
        judge: "{{ kube_netprep_gathered.judge }}"
      delegate_to: "{{ kube_netprep_gathered.judge }}"
      register: kube_netprep_connectivity_report

    - name: Publish the connectivity report
      ansible.builtin.set_fact:
        kube_netprep_connectivity: "{{ kube_netprep_connectivity_report.summary }}"

    - name: Fail on any error in the network
      ansible.builtin.fail:
        msg: "{{ kube_netprep_connectivity_report.verdict }}"
      when:
        - kube_netprep_connectivity_fail | bool
        - not kube_netprep_connectivity.ok
