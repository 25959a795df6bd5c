---
- name: Converge
  hosts: all
  gather_facts: false
  become: true
  vars:
    kube_proxy_mode: ipvs
    kube_proxy_scheduler: wlc
    kube_proxy_ipvs_modules: [ip_vs_sh]
    kube_network_plugin: flannel
  roles:
    - kube_netprep
  post_tasks:
    - name: The role says that IPVS is required
      ansible.builtin.assert:
        that: [ipvs_required, kube_netprep_result.ready]
        quiet: true
