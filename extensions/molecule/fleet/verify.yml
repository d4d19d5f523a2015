---
- name: Verify
  hosts: localhost
  gather_facts: false
  vars:
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    expected:
      vdi-1: {nvidia.com/NVIDIA_A10-4Q: 6}
      vdi-2: {nvidia.com/NVIDIA_A10-4Q: 6}
      render-1: {nvidia.com/GA107GL_A2___A16: 1}
      batch-1: {nvidia.com/gpu: 7}
  tasks:
    - name: Check the nodes
      ansible.builtin.import_tasks: ../nodes_offer.yml
