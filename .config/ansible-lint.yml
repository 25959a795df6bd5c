---
profile: production
strict: true
offline: true
exclude_paths:
  - build
  - dist
  # Links to what is linted under ansible/ and molecule/.
  - extensions
  - /playbooks
  - /plugins
  - /roles
mock_modules:
  - ansible.posix.sysctl
  - community.general.modprobe
skip_list:
  # The project has no public home to name.
  - galaxy[no-repository]
