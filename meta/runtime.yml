---
requires_ansible: ">=2.17.0"
action_groups:
  cluster:
    - gpu_gather
    - gpu_mode
    - gpu_node_info
plugin_routing:
  modules:
    gpu_gather:
      action_plugin: gpufleet.core.live
    gpu_mode:
      action_plugin: gpufleet.core.live
    gpu_node_info:
      action_plugin: gpufleet.core.live
