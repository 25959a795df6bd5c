---
- name: Converge one host at a time, with the one that runs a mode last
  hosts: all
  order: sorted
  serial: 1
  gather_facts: false
  become: true
  roles:
    - kube_netprep
  post_tasks:
    - name: Every host gets the running mode, also the one that would pick nftables alone
      ansible.builtin.assert:
        that:
          - kube_netprep_result.ready
          - kube_netprep_result.proxy_mode == 'iptables'
          - kube_proxy_mode == 'iptables'
        quiet: true
