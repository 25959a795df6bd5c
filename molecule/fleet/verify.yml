---
- name: A split cluster gets one refusal, and no change
  hosts: all
  gather_facts: false
  become: true
  vars:
    # The role would have something to change.
    kube_apiserver_node_port_range: 31000-31999
  tasks:
    - name: Expect the refusal
      block:
        - name: Run the role
          ansible.builtin.import_role:
            name: kube_netprep
      rescue:
        - name: Carry on to the checks
          ansible.builtin.meta: noop

    - name: It names the hosts and the reasons
      ansible.builtin.assert:
        that:
          - kube_netprep_cluster is failed
          - "'iptables is running on running' in kube_netprep_cluster.msg"
          - "'nftables is running on enterprise' in kube_netprep_cluster.msg"
        quiet: true

    - name: No host has changed
      ansible.builtin.raw: test "$(sysctl -n net.ipv4.ip_local_reserved_ports)" = 30000-32767
      changed_when: false
