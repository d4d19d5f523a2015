---
# The same safe procedure, as a careful user would write it with kubernetes.core. Each inventory host is a node.
# It has no journal, lock or rollback, and polls at Ansible's default interval.
- name: Switch nodes to vGPU mode
  hosts: all
  connection: local
  gather_facts: false
  serial: [1, 10]
  max_fail_percentage: 0
  vars:
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    ansible_pipelining: true
    on_node: ["spec.nodeName={{ inventory_hostname }}"]
  tasks:
    - name: Cordon
      kubernetes.core.k8s_drain:
        name: "{{ inventory_hostname }}"
        state: cordon

    - name: Fail if a workload holds a GPU
      kubernetes.core.k8s_info:
        kind: Pod
        field_selectors: "{{ on_node + ['metadata.namespace!=' ~ namespace_] }}"
      register: workloads
      failed_when: "'nvidia.com/' in workloads.resources | map(attribute='spec.containers') | to_json"

    - name: Stop the operands
      kubernetes.core.k8s:
        state: patched
        kind: Node
        name: "{{ inventory_hostname }}"
        definition:
          metadata:
            labels:
              nvidia.com/gpu.deploy.operands: "false"

    - name: Wait until they are gone
      kubernetes.core.k8s_info:
        kind: Pod
        namespace: "{{ namespace_ }}"
        field_selectors: "{{ on_node }}"
      register: pods
      until: pods.resources == []
      retries: 100

    - name: Start in vGPU mode, with the device manager held back
      kubernetes.core.k8s:
        state: patched
        kind: Node
        name: "{{ inventory_hostname }}"
        definition:
          metadata:
            labels:
              nvidia.com/gpu.deploy.operands: "true"
              nvidia.com/gpu.deploy.vgpu-device-manager: "false"
              nvidia.com/gpu.workload.config: vm-vgpu
              nvidia.com/vgpu.config: A2-2Q

    - name: Wait for the vGPU manager to run
      kubernetes.core.k8s_info:
        kind: Pod
        namespace: "{{ namespace_ }}"
        label_selectors: [app=nvidia-vgpu-manager-daemonset]
        field_selectors: "{{ on_node + ['status.phase=Running'] }}"
      register: manager
      until: manager.resources != []
      retries: 100

    - name: Wait for the virtual functions
      kubernetes.core.k8s_log:
        namespace: "{{ namespace_ }}"
        name: "{{ manager.resources[0].metadata.name }}"
        container: nvidia-vgpu-manager-ctr
      register: manager_log
      until: "'Done, now waiting for signal' in manager_log.log | default('')"
      retries: 100

    - name: Release the device manager
      kubernetes.core.k8s:
        state: patched
        kind: Node
        name: "{{ inventory_hostname }}"
        definition:
          metadata:
            labels:
              nvidia.com/gpu.deploy.vgpu-device-manager: "true"

    - name: Wait for the devices
      kubernetes.core.k8s_info:
        kind: Node
        name: "{{ inventory_hostname }}"
      register: node
      until: node.resources[0].status.allocatable['nvidia.com/NVIDIA_A2-2Q'] | default('0') == '8'
      retries: 100

    - name: Uncordon
      kubernetes.core.k8s_drain:
        name: "{{ inventory_hostname }}"
        state: uncordon
