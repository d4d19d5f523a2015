---
galaxy_info:
  author: The gpufleet.core maintainers
  description: Show, save and publish a job's result, and fail unless it is ok
  license: Apache-2.0
  min_ansible_version: "2.17"
dependencies: []
