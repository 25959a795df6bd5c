---
namespace: kube_netprep
name: node
version: 0.3.0
readme: README.md
description: Prepare Linux hosts for Kubernetes networking, diagnose a cluster's network, and switch kube-proxy's mode
authors:
  - The kube_netprep authors
license:
  - Apache-2.0
tags:
  - kubernetes
  - kubespray
  - linux
  - networking
dependencies: {}
# This shapes an install from git, which keeps the Go source. scripts/dist picks the tarball's files.
build_ignore:
  - .*
  - "*_test.go"
  - "*/testdata"
  - ansible/library/kube_netprep
  - ansible/tests
  - build
  - dist
  - extensions
  - molecule
