---
- name: Undo interrupted or held changes
  hosts: localhost
  gather_facts: false
  vars:
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  roles:
    - gpufleet.core.rollback
