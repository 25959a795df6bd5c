---
- name: Start the hosts
  hosts: localhost
  gather_facts: false
  vars:
    project: "{{ lookup('env', 'MOLECULE_PROJECT_DIRECTORY') }}"
  tasks:
    - name: Build the module and the lab, and bring the hosts up
      ansible.builtin.command:
        cmd: "{{ item }}"
        chdir: "{{ project }}"
      loop:
        - scripts/build
        - go build -o {{ lookup('env', 'LAB') | quote }} ./molecule/lab/cmd/lab
        - "{{ lookup('env', 'LAB') | quote }} up -dir {{ lookup('env', 'LAB_DIR') | quote }} {{ lookup('env', 'LAB_HOSTS') }}"
      changed_when: true
