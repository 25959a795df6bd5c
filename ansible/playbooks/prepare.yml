---
- name: Complete the inventory
  ansible.builtin.import_playbook: groups.yml

- name: Prepare the hosts for Kubernetes networking
  hosts: "{{ kube_netprep_hosts | default('all') }}"
  gather_facts: false
  become: true
  pre_tasks:
    - name: Load kubespray's defaults if asked to
      ansible.builtin.import_role:
        name: kube_netprep
        tasks_from: kubespray_defaults
      tags: always
  tasks:
    - name: Run the role
      ansible.builtin.import_role:
        name: kube_netprep
      vars:
        kube_netprep_before_installer: true
