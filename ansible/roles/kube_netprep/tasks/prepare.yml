---
- name: Do what the role does by default
  ansible.builtin.import_tasks: main.yml
