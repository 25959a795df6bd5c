---
- name: Stand in for the play that configures kube-proxy
  hosts: k8s_cluster
  gather_facts: false
  roles: [kubespray_defaults]
  tasks:
    - name: Render the mode
      ansible.builtin.debug:
        msg: "{{ kube_proxy_mode }}"
      tags: control-plane
