---
# Import this before kubespray's cluster.yml, scale.yml or upgrade_cluster.yml.
- name: Complete the inventory
  ansible.builtin.import_playbook: groups.yml

# Under auto, kubespray gets its mode from this play, so no choice of tags may skip it.
- name: Prepare kubespray's hosts for Kubernetes networking
  hosts: k8s_cluster:etcd
  gather_facts: false
  become: true
  any_errors_fatal: "{{ any_errors_fatal | default(true) }}"
  tags: always
  pre_tasks:
    - name: Load kubespray's defaults
      ansible.builtin.import_role:
        name: kube_netprep
        tasks_from: kubespray_defaults
      vars:
        kube_netprep_needs_kubespray: true
  tasks:
    # kubespray has not yet told the package managers of its proxy.
    - name: Run the role
      ansible.builtin.import_role:
        name: kube_netprep
      vars:
        kube_netprep_before_installer: true
      environment: "{{ proxy_env | default({}) | dict2items | selectattr('value') | items2dict }}"
