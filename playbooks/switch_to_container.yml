---
- name: Bring GPU nodes to container mode
  hosts: localhost
  gather_facts: false
  vars:
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    __gpu_playbook_mode: container
  roles:
    - gpufleet.core.switch
