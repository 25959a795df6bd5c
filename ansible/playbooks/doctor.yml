---
- name: Complete the inventory
  ansible.builtin.import_playbook: groups.yml

- name: Find out why the cluster's network is broken
  hosts: "{{ kube_netprep_hosts | default('all') }}"
  gather_facts: false
  become: true
  tasks:
    - name: Run the role
      ansible.builtin.import_role:
        name: kube_netprep
        tasks_from: doctor
