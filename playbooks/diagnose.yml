---
- name: Say why GPU nodes are broken, from a cluster or a bundle
  hosts: localhost
  gather_facts: false
  vars:
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  roles:
    - gpufleet.core.diagnose
