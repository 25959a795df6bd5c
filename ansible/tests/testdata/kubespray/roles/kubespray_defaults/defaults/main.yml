---
# A stand-in with the shape that matters: defaults that the inventory beats, some of them templated.
kube_proxy_mode: ipvs  # noqa: var-naming[no-role-prefix]
kube_network_plugin: calico  # noqa: var-naming[no-role-prefix]
kubespray_defaults_releases: ["1.33.2", "1.32.1"]
kube_version: "{{ kubespray_defaults_releases | first }}"  # noqa: var-naming[no-role-prefix]
kube_proxy_remove: false  # noqa: var-naming[no-role-prefix]
kube_vip_address:  # noqa: var-naming[no-role-prefix]
proxy_env: {http_proxy: "{{ http_proxy | default('') }}"}  # noqa: var-naming[no-role-prefix]
