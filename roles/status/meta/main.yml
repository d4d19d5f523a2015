---
galaxy_info:
  author: The gpufleet.core maintainers
  description: Show the GPU nodes, their modes, devices, holders and health
  license: Apache-2.0
  min_ansible_version: "2.17"
dependencies: []
