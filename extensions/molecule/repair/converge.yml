---
- name: Repair what is safe
  ansible.builtin.import_playbook: ../../../playbooks/repair.yml
