class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  driver_version:
    description: The container driver's version, such as V(580.105.08), or an image digest.
    type: raw
  vgpu_manager_version:
    description: The tag of your vGPU manager image, without the operating system.
    type: raw
  kernel_module_type:
    description: The container driver's kernel modules, V(auto), V(open) or V(proprietary). Unchanged if unset.
    type: raw
  matrix:
    description: Additions to the preflight's support matrix, as a mapping, YAML text or the path of a file.
    type: raw
"""
