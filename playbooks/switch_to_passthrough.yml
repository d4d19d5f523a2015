---
- name: Bring GPU nodes to passthrough mode
  hosts: localhost
  gather_facts: false
  vars:
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    __gpu_playbook_mode: vm-passthrough
  roles:
    - gpufleet.core.switch
