---
# ansible-builder build --file deploy/execution-environment.yml --tag gpufleet-ee
# The collection is not in the image: AWX runs it from the project, which is this repository.
version: 3
images:
  base_image:
    name: fedora:43
dependencies:
  python_interpreter:
    package_system: python3.12
    python_path: /usr/bin/python3.12
  ansible_core:
    package_pip: ansible-core==2.21.6
  ansible_runner:
    package_pip: ansible-runner==2.4.3
  python: ../requirements.txt
  system:
    - helm [platform:rpm]
    - openssh-clients [platform:rpm]
