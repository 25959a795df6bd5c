---
- name: Split the cluster
  hosts: enterprise
  gather_facts: false
  become: true
  tasks:
    - name: Run kube-proxy in another mode
      ansible.builtin.script: run-kube-proxy.sh nftables
      changed_when: true
