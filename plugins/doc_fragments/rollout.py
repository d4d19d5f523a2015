class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  max_unavailable:
    description: How many nodes of a group may be out of service at once, as a count or a percentage. V(1) if unset.
    type: raw
  canary:
    description: How many nodes of a group must succeed before the others start. V(1) if unset.
    type: raw
  max_failures:
    description: How many failed nodes are tolerated before no new node starts. V(0) if unset.
    type: raw
  workloads:
    description: What to do when a GPU is in use, V(refuse) if unset, or V(skip), V(wait) or V(evict).
    type: raw
  stop_vms:
    description: Whether O(workloads=evict) may stop virtual machines. V(false) if unset.
    type: raw
  on_failure:
    description: V(rollback) a failed node, which is the default, or V(hold) it cordoned as it is.
    type: raw
  timeout:
    description: Seconds for one node's change; a rollback gets as long again. V(1200) if unset.
    type: raw
  drain_timeout:
    description: Seconds for a node's workloads to leave, after which it is put back untouched. V(600) if unset.
    type: raw
  deadline:
    description: A duration, a time of day or an ISO 8601 time after which no new node starts.
    type: raw
  plan_id:
    description: The plan id from a run in check mode. The module refuses to do more than that run showed.
    type: raw
  accept:
    description: Codes of findings to go on despite, where the finding allows it.
    type: raw
  fail_on:
    description: In check mode, fail on a finding that is an V(error) or a V(warning), or on any V(drift).
    type: raw
  bundle:
    description: The C(.tar.gz) file, or the folder, in which to save the evidence of a failure.
    type: raw
"""
