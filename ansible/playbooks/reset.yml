---
- name: Reset the hosts' Kubernetes networking
  hosts: "{{ kube_netprep_hosts | default('all') }}"
  gather_facts: false
  become: true
  tasks:
    - name: Complete the inventory
      ansible.builtin.import_tasks: tasks/groups.yml

    - name: Run the role
      ansible.builtin.import_role:
        name: kube_netprep
        tasks_from: reset
