---
- name: Make the fleet a mixed one
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Imitate Enterprise Linux 10
      ansible.builtin.raw: echo {{ lookup('file', 'os-release') | quote }} >/etc/os-release
      changed_when: true
      when: inventory_hostname == 'enterprise'

    - name: Run kube-proxy in iptables mode
      ansible.builtin.script: run-kube-proxy.sh iptables
      changed_when: true
      when: inventory_hostname == 'running'
