---
galaxy_info:
  author: The gpufleet.core maintainers
  description: Save an evidence bundle and its post-mortem report
  license: Apache-2.0
  min_ansible_version: "2.17"
dependencies: []
