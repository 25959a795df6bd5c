---
# The variables that the role reads and that are neither options of the module nor in the catalog.
# Ansible templates every variable that a role lists, so those that are often made from facts, such as ip, are left
# to the manual.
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
