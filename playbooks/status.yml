---
- name: Show the GPU nodes, their modes, devices, holders and health
  hosts: localhost
  gather_facts: false
  vars:
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  roles:
    - gpufleet.core.status
