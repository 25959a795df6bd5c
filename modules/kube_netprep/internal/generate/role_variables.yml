---
# The variables that the role reads and that are not options of the module. Ansible templates every variable that a role
# lists, so those that are often made from facts, such as ip, are left to the manual.
- name: kube_proxy_deployed
  description: "Whether the cluster has kube-proxy. When it is defined, it decides over `kube_proxy_remove`."
- name: kube_proxy_ipvs_modules
  description: "More kernel modules to load in ipvs mode."
- name: kube_pods_subnet_ipv6
  description: "The IPv6 pod network."
- name: kube_service_addresses_ipv6
  description: "The IPv6 Service network."
- name: enable_dual_stack_networks
  description: "The older way to turn `ipv6_stack` on."
- name: calico_vxlan_mode
  description: "Any value but `Never` asks for the vxlan tunnel with Calico."
- name: calico_vxlan_mode_ipv6
  description: "The same for IPv6."
- name: calico_ipip_mode
  description: "Any value but `Never` asks for the ipip tunnel with Calico."
- name: calico_wireguard_enabled
  description: "Asks for the wireguard tunnel with Calico."
- name: flannel_backend_type
  description: "Gives flannel's tunnel."
- name: cilium_tunnel_mode
  description: "Gives Cilium's tunnel."
- name: cilium_encryption_enabled
  description: "With `cilium_encryption_type`, asks for the wireguard or ipsec tunnel with Cilium."
- name: cilium_encryption_type
  description: "The kind of Cilium's encryption."
- name: kube_ovn_tunnel_type
  description: "Gives kube-ovn's tunnel."
- name: calico_nftable_mode
  description: "`Enabled` gives Calico the nftables data plane. `Auto` does so when kube-proxy is in nftables mode."
- name: calico_vxlan_port
  description: "Gives `network_tunnel_port` with Calico."
- name: flannel_vxlan_port
  description: "Gives `network_tunnel_port` with flannel and canal."
