---
- name: Verify
  hosts: localhost
  gather_facts: false
  vars:
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    expected:
      gpu-1: {nvidia.com/gpu: 1}
  tasks:
    - name: Check the nodes
      ansible.builtin.import_tasks: ../nodes_offer.yml

    - name: Check the versions
      ansible.builtin.assert:
        that:
          - fleet.operator.version == '25.10.1'
          - fleet.nodes[0].driver.version == '580.126.20'
