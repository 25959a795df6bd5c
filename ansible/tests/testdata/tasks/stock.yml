---
# Stock modules that write the files and values that kubespray does, for a kernel with its modules built in.
- name: Install the tools
  ansible.builtin.apt:
    name: [conntrack, iptables, ipset]

- name: Load the bridge filter at boot
  ansible.builtin.copy:
    content: br_netfilter
    dest: /etc/modules-load.d/kubespray-br_netfilter.conf
    mode: "0644"

- name: Set the sysctls
  ansible.posix.sysctl:
    name: "{{ item.key }}"
    value: "{{ item.value }}"
    sysctl_file: /etc/sysctl.conf
    sysctl_set: true
    reload: true
  loop: "{{ settings | dict2items }}"
  vars:
    settings:
      net.ipv4.ip_forward: "1"
      net.ipv4.ip_local_reserved_ports: "{{ kube_apiserver_node_port_range }}"
      net.bridge.bridge-nf-call-iptables: "1"
      net.bridge.bridge-nf-call-arptables: "1"
      net.bridge.bridge-nf-call-ip6tables: "1"
