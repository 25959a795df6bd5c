---
# Debian, an imitation of Enterprise Linux 10, and a node that already runs a mode.
ansible:
  env:
    LAB_HOSTS: -with tools debian enterprise running
scenario:
  test_sequence: [destroy, create, prepare, converge, idempotence, side_effect, verify, destroy]
