---
# Not a job. It is in tasks/ because AWX's playbook picker does not look there.
- name: Find the clusters in the inventory, if there is one
  hosts: all
  gather_facts: false
  any_errors_fatal: true  # Or the job would go on, with the current context.
  tasks:
    - name: Reach each cluster from this machine
      ansible.builtin.add_host:
        name: "{{ item }}"
        groups: gpufleet_clusters
        ansible_connection: local
        ansible_become: false
        ansible_python_interpreter: "{{ ansible_playbook_python }}"
      loop: "{{ query('gpufleet.core.gpu_clusters') }}"
      changed_when: false
      tags: always
