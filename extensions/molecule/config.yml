---
# Every scenario runs against the cluster in KUBECONFIG. tests/integration/test_molecule.py gives each one a lab.
driver:
  name: default
prerun: false
platforms:
  - name: localhost
ansible:
  cfg:
    defaults:
      internal_poll_interval: 0.02
  executor:
    backend: ansible-playbook
    args:
      ansible_playbook:
        - --connection=local
scenario:
  test_sequence:
    - converge
    - idempotence
    - verify
