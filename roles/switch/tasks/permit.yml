---
- name: Let VMs use the nodes' devices
  gpufleet.core.kubevirt_devices:
    previous: "{{ __gpu_result }}"
  register: __gpu_result
  failed_when: __gpu_result.schema is not defined
