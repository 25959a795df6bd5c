---
- name: List what differs from a fresh host
  ansible.builtin.command:
    argv: ["{{ lookup('env', 'LAB') }}", fingerprint, -dir, "{{ lookup('env', 'LAB_DIR') }}", "{{ inventory_hostname }}"]
  delegate_to: localhost
  become: false
  changed_when: false
  check_mode: false
  register: fingerprint
