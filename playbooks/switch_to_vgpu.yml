---
- name: Bring GPU nodes to vGPU mode
  hosts: localhost
  gather_facts: false
  vars:
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    __gpu_playbook_mode: vm-vgpu
  roles:
    - gpufleet.core.switch
