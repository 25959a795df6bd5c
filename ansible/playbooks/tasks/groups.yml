---
# Without this, group_vars/k8s_cluster would not load. group_by would miss the hosts outside --limit.
- name: Build k8s_cluster as kubespray does
  ansible.builtin.add_host:
    name: "{{ item }}"
    groups: k8s_cluster
  loop: >-
    {{ (groups.kube_control_plane | default([]) + groups.kube_node | default([]) + groups.calico_rr | default([]))
       | difference(groups.k8s_cluster | default([])) | sort }}
  when: "'k8s_cluster' in groups or 'kube_node' in groups or 'etcd' in groups"
  changed_when: false
