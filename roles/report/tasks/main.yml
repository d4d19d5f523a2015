---
- name: Report
  gpufleet.core.gpu_report:
    result: "{{ __gpu_result }}"
    path: "{{ gpu_report | default('') }}"
  register: __gpu_reported

- name: Fail unless all went well
  ansible.builtin.fail:
    msg: "{{ __gpu_reported.headline }}"
  when: not __gpu_reported.ok
