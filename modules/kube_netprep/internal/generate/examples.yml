- name: Prepare a node for the mode that suits it
  become: true
  kube_netprep.node.kube_netprep:

- name: Prepare a dual-stack node for nftables mode and Calico
  become: true
  kube_netprep.node.kube_netprep:
    kube_version: "1.34"
    kube_proxy_mode: nftables
    kube_network_plugin: calico
    ipv6_stack: true
    kube_pods_subnet: [10.233.64.0/18, "fd00:233:1::/56"]
    kube_service_addresses: [10.233.0.0/18, "fd00:233::/112"]
  register: netprep

- name: Hand kubeadm the kube-proxy configuration that the node was prepared for
  become: true
  ansible.builtin.copy:
    dest: /root/kube-proxy.yaml
    content: "{{ netprep.kube_proxy_config | to_nice_yaml }}"
    mode: "0600"

- name: Prepare a control-plane node on which kube-vip balances the API server
  become: true
  kube_netprep.node.kube_netprep:
    kube_proxy_mode: ipvs
    kube_vip_enabled: true
    kube_vip_lb_enable: true
    kube_vip_arp_enabled: true
    kube_vip_address: 192.0.2.10

- name: Prepare for Cilium without kube-proxy, with settings of your own
  become: true
  kube_netprep.node.kube_netprep:
    kube_network_plugin: cilium
    cilium_kube_proxy_replacement: true
    network_tunnels: [geneve, wireguard]
    additional_modules: [sctp]
    additional_sysctl:
      net.core.somaxconn: 4096
      net.ipv4.ip_local_reserved_ports: "9100,10250"

- name: Ask whether a node could move to nftables, and change nothing
  become: true
  check_mode: true
  kube_netprep.node.kube_netprep:
  register: audit
  failed_when: not audit.proxy_modes.nftables.viable

- name: Prepare an image, without touching the kernel that builds it
  become: true
  kube_netprep.node.kube_netprep:
    live: false
    kube_proxy_mode: nftables

- name: Reset a node that has left the cluster
  become: true
  kube_netprep.node.kube_netprep:
    state: absent
