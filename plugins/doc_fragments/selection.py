class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  nodes:
    description: Node names, as a list or separated by commas, spaces or lines.
    type: raw
  selector:
    description: A label selector. Together with O(nodes), only the named nodes that match it are taken.
    type: raw
"""
