---
- name: Look at the GPU nodes
  gpufleet.core.gpu_node_info:
    fail_on: drift
  register: fleet

- name: Check that each is in service with the expected devices
  ansible.builtin.assert:
    that:
      - fleet.nodes | items2dict(key_name='name', value_name='resources') == expected
      - fleet.nodes | selectattr('cordoned') | list == []
