---
galaxy_info:
  author: The gpufleet.core maintainers
  description: Say why GPU nodes are broken, from a cluster or a bundle
  license: Apache-2.0
  min_ansible_version: "2.17"
dependencies: []
