---
# The work of kube_netprep in as few stock tasks as stay idempotent. It is handed the lists, and checks nothing.
- name: Prepare with stock modules
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Install the tools
      ansible.builtin.apt:
        name: "{{ baseline_packages }}"
        state: present

    - name: Load the modules
      community.general.modprobe:
        name: "{{ item }}"
        state: present
      loop: "{{ baseline_modules }}"

    - name: Load them at boot
      ansible.builtin.copy:
        dest: /etc/modules-load.d/kubernetes.conf
        content: |
          {% for name in baseline_modules %}
          {{ name }}
          {% endfor %}
        mode: "0644"

    - name: Set the sysctls, now and at boot
      ansible.posix.sysctl:
        name: "{{ item.key }}"
        value: "{{ item.value }}"
        sysctl_file: /etc/sysctl.d/90-kubernetes.conf
        sysctl_set: true
        reload: false
      loop: "{{ baseline_sysctls | dict2items }}"
