---
- name: Reboot
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Reboot the machine and wait for it
      ansible.builtin.command:
        argv: ["{{ lookup('env', 'LAB') }}", reboot, -dir, "{{ lookup('env', 'LAB_DIR') }}", vm]
      changed_when: true
