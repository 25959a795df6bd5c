---
# A fact that a plugin returns would go into the fact cache.
- name: Set ipvs_required
  ansible.builtin.set_fact:  # noqa: var-naming[no-role-prefix]
    ipvs_required: "{{ 'ipvs_required' in kube_netprep_result and kube_netprep_result.ipvs_required }}"
