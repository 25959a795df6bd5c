---
- name: Begin the examination  # noqa: run-once[task]
  kube_netprep_doctor:
    step: begin
    timeout: "{{ kube_netprep_doctor_timeout }}"
    deadline: "{{ kube_netprep_doctor_deadline }}"
    pod: "{{ kube_netprep_doctor_pod }}"
    target: "{{ kube_netprep_doctor_target }}"
  run_once: true

- name: Find what runs, and start a responder
  kube_netprep_doctor:
    step: start

- name: Choose whom each host probes  # noqa: run-once[task]
  kube_netprep_doctor:
    step: plan
  run_once: true
  register: kube_netprep_plan

- name: Set the responder probing
  kube_netprep_doctor:
    step: probe

- name: Probe from the host that will judge  # noqa: run-once[task]
  kube_netprep_doctor:
    step: gather
    judge: "{{ kube_netprep_plan.judge }}"
  delegate_to: "{{ kube_netprep_plan.judge }}"
  run_once: true
  register: kube_netprep_gathered

- name: Collect what the responder saw, and stop it
  kube_netprep_doctor:
    step: collect

- name: Report on the cluster  # noqa: run-once[task]
  run_once: true
  block:
    - name: Write the doctor's report
      kube_netprep_doctor:
        step: report
        json_file: "{{ kube_netprep_doctor_json }}"
        markdown_file: "{{ kube_netprep_doctor_markdown }}"
        judge: "{{ kube_netprep_gathered.judge }}"
      delegate_to: "{{ kube_netprep_gathered.judge }}"
      register: kube_netprep_doctor_report

    - name: Publish the doctor's report
      ansible.builtin.set_fact:
        kube_netprep_doctor: "{{ kube_netprep_doctor_report.summary }}"

    - name: Fail on any error in the network
      ansible.builtin.fail:
        msg: "{{ kube_netprep_doctor_report.verdict }}"
      when:
        - kube_netprep_doctor_fail | bool
        - not kube_netprep_doctor.ok
