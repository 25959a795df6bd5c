---
- name: Complete the inventory
  ansible.builtin.import_playbook: groups.yml

- name: Switch the mode of kube-proxy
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
        tasks_from: switch_mode
