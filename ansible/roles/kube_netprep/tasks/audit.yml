---
# A host whose variables are broken must still reach the report.
- name: Consult the cluster, if the firewall is managed  # noqa: ignore-errors
  ignore_errors: true
  block:
    - name: Include the tasks for that
      ansible.builtin.include_tasks: cluster.yml
      vars:
        kube_netprep_chooses_mode: false
      when: kube_netprep_may_need_peers
      register: kube_netprep_surveyed

- name: Examine the host
  kube_netprep_role:
    step: examine
  register: kube_netprep_examined
  ignore_errors: true
  ignore_unreachable: true

- name: Report on all hosts  # noqa: run-once[task]
  run_once: true
  block:
    - name: Write the report
      kube_netprep_role:
        step: report
        json_file: "{{ kube_netprep_audit_json }}"
        markdown_file: "{{ kube_netprep_audit_markdown }}"
      register: kube_netprep_report

    - name: Publish the totals
      ansible.builtin.set_stats:
        data:
          kube_netprep_audit: "{{ kube_netprep_report.totals }}"
        aggregate: false

- name: Fail if the host is unreachable, is blocked or has drifted
  ansible.builtin.fail:
    msg: "The audit did not pass. {{ kube_netprep_report.summary }}"
  when:
    - kube_netprep_audit_fail | bool
    - inventory_hostname in kube_netprep_report.failing
