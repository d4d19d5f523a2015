---
- name: Roll three groups
  ansible.builtin.import_playbook: ../../../playbooks/apply_fleet.yml
  vars:
    gpu_groups:
      - {name: vdi, nodes: [vdi-1, vdi-2], mode: vm-vgpu, vgpu_config: A10-4Q}
      - {name: render, nodes: [render-1], mode: vm-passthrough}
      - {name: batch, nodes: [batch-1], mode: container, mig_config: all-1g.5gb}
