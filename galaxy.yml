---
namespace: gpufleet
name: core
version: 0.1.0
readme: README.md
authors:
  - The gpufleet.core maintainers
description: Ordered, verified and reversible changes to NVIDIA GPU nodes on Kubernetes and OpenShift
license:
  - Apache-2.0
tags: [infrastructure, cloud, kubernetes, openshift, nvidia, gpu, kubevirt]
repository: https://example.com/gpufleet/core  # A placeholder until the collection is published.
dependencies: {}
build_ignore:
  - ".*"
  - "*.tar.gz"
  - Makefile
  - build
  - extensions
  - playbooks/collections
  - pyproject.toml
  - requirements-dev.txt
  - requirements-lab.txt
  - tests
