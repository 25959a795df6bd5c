---
- name: Converge
  hosts: all
  gather_facts: false
  become: true
  vars:
    kube_proxy_mode: nftables
    kube_network_plugin: "{{ inventory_hostname }}"
    kube_apiserver_node_port_range: 31000-31999
  pre_tasks:
    - name: Take the host's fingerprint
      ansible.builtin.import_tasks: ../common/tasks/fingerprint.yml

    - name: Remember it
      ansible.builtin.set_fact:
        before: "{{ fingerprint.stdout }}"
  roles:
    - kube_netprep
  post_tasks:
    - name: Take it again
      ansible.builtin.import_tasks: ../common/tasks/fingerprint.yml

    - name: Only a real run that reports a change has made one
      ansible.builtin.assert:
        that:
          - (fingerprint.stdout != before) == (kube_netprep_result.changed and not ansible_check_mode)
          - kube_netprep_result.changed == ('zz-kube_netprep.conf' not in before)
        quiet: true
