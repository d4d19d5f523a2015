---
- name: Cure the faults that are safe to cure, and list the rest
  hosts: localhost
  gather_facts: false
  vars:
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  roles:
    - gpufleet.core.repair
