---
# What the scenarios share. Each names its hosts in LAB_HOSTS, as arguments of `lab up`.
prerun: false
ansible:
  executor:
    backend: ansible-playbook
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_EPHEMERAL_DIRECTORY}/lab/inventory.yml
  env:
    ANSIBLE_ROLES_PATH: ${MOLECULE_PROJECT_DIRECTORY}/ansible/roles
    ANSIBLE_PIPELINING: "true"
    ANSIBLE_DISPLAY_SKIPPED_HOSTS: "false"
    LAB: ${MOLECULE_EPHEMERAL_DIRECTORY}/bin/lab
    LAB_DIR: ${MOLECULE_EPHEMERAL_DIRECTORY}/lab
  playbooks:
    create: ../common/create.yml
    destroy: ../common/destroy.yml
