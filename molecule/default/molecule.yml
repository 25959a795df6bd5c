---
# Two namespace nodes without Python or any of the tools, over SSH and sudo.
ansible:
  env:
    LAB_HOSTS: calico flannel
scenario:
  test_sequence: [destroy, create, check, converge, idempotence, check, verify, destroy]
