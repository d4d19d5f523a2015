---
- name: Report
  gpufleet.core.gpu_report:
    result: "{{ __gpu_result }}"
    path: "{{ gpu_report | default('') }}"
    combine: "{{ '__gpu_result' if __gpu_many else '' }}"
  register: __gpu_reported

- name: Upload the evidence
  ansible.builtin.include_tasks: >-
    {{ lookup('ansible.builtin.first_found', [__gpu_upload, lookup('ansible.builtin.env', 'PWD') ~ '/' ~ __gpu_upload]) }}
  vars:
    gpu_hook:
      name: upload
      bundle: "{{ __gpu_bundle }}"
  loop: "{{ __gpu_reported.bundles if __gpu_upload else [] }}"
  loop_control:
    loop_var: __gpu_bundle

- name: Fail unless all went well
  ansible.builtin.fail:
    msg: "{{ __gpu_reported.headline }}"
  when: not __gpu_reported.ok
