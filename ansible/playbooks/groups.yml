---
# kubespray makes these groups at run time. Without them, their group_vars would not load.
- name: Build the groups as kubespray does
  hosts: all
  gather_facts: false
  vars:
    new_names: {kube-master: kube_control_plane, kube-node: kube_node, calico-rr: calico_rr}
    renamed: "{{ new_names | select('in', groups) | map('extract', groups) | flatten }}"
    members: "{{ new_names.values() | select('in', groups) | map('extract', groups) | flatten }}"
  tasks:
    # group_by would miss the hosts outside --limit.
    - name: Add the nodes to k8s_cluster, and those of an old group to its new name
      ansible.builtin.add_host:
        name: "{{ item }}"
        groups: "{{ ['k8s_cluster'] + hostvars[item].group_names | select('in', new_names) | map('extract', new_names) | list }}"
      loop: "{{ members | difference(groups.k8s_cluster | default([])) | union(renamed) | sort }}"
      when: "['k8s_cluster', 'kube_node', 'kube-node', 'etcd'] | select('in', groups) | list | length > 0"
      changed_when: false
