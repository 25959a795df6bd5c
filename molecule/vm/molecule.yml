---
# A virtual machine with Debian's modular kernel, which is rebooted before it must report no change.
ansible:
  env:
    LAB_HOSTS: -vm -with tools vm
scenario:
  test_sequence: [destroy, create, converge, side_effect, idempotence, verify, destroy]
