---
kube_proxy_deployed: "{{ not kube_proxy_remove }}"  # noqa: var-naming[no-role-prefix]
