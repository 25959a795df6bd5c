---
# kubespray makes these groups at run time. Without them, their group_vars would not load.
- name: Build the groups as kubespray does
  hosts: all
  gather_facts: false
  tags: always
  tasks:
    # Ansible evaluates the condition of a meta task in its main process, which is the one that holds the inventory.
    - name: Add the nodes to k8s_cluster, and those of an old group to its new name
      ansible.builtin.meta: end_play
      when: lookup('kube_netprep_groups')
