---
# Needs: gpu-1, with one A2, in passthrough mode on operator 25.10, and kubectl.
scenario:
  name: repair
  test_sequence:
    - prepare
    - converge
    - idempotence
    - verify
