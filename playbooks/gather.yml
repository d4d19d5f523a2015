---
- name: Save an evidence bundle and its post-mortem report
  hosts: localhost
  gather_facts: false
  vars:
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  roles:
    - gpufleet.core.gather
