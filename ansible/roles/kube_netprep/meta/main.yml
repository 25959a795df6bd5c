---
galaxy_info:
  author: The kube_netprep authors
  description: Make a Linux host ready for Kubernetes networking, from kubespray's variables
  license: Apache-2.0
  min_ansible_version: "2.15"
  galaxy_tags:
    - kubernetes
    - networking
# kubespray's playbooks may name the role more than once in a play.
allow_duplicates: true
dependencies: []
