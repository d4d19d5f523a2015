---
- name: Switch a node to vGPU mode
  ansible.builtin.import_playbook: ../../../playbooks/switch_to_vgpu.yml
  vars:
    gpu_nodes: gpu-1
    gpu_vgpu_config: A2-2Q
