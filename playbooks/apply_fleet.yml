---
- name: Bring each group of GPU nodes to its own mode
  hosts: localhost
  gather_facts: false
  vars:
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  roles:
    - gpufleet.core.switch
