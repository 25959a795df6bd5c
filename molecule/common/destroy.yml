---
- name: Remove the hosts
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Take down whatever is up
      ansible.builtin.command:
        argv: ["{{ lookup('env', 'LAB') }}", down, -dir, "{{ lookup('env', 'LAB_DIR') }}"]
        removes: "{{ lookup('env', 'LAB_DIR') }}/inventory.yml"
