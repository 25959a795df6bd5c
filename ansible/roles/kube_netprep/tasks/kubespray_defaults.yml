---
- name: Load kubespray's defaults for every host of the play  # noqa: run-once[task]
  run_once: true
  vars:
    kube_netprep_asked_for_kubespray: "{{ kube_netprep_kubespray | string | lower not in ['', 'none', 'false', 'no', 'off', '0'] }}"
  when: kube_netprep_asked_for_kubespray or kube_netprep_needs_kubespray | default(false)
  block:
    - name: Find kubespray
      kube_netprep_role:
        step: find_kubespray
        checkout: "{{ kube_netprep_kubespray if kube_netprep_asked_for_kubespray else true }}"
      register: kube_netprep_kubespray_found

    - name: Include its role kubespray_defaults
      ansible.builtin.include_role:
        name: "{{ kube_netprep_kubespray_found.role }}"
        public: true
