"""What is checked before a mode change writes anything."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from .._model import names
from .._model.catalog import CARDS, board_of, cards_with_id
from .._model.devices import WHOLE_GPU
from .._model.expectation import known_mig_profiles, known_vgpu_profiles, mig_configmap, possible_gpus, profile_for
from .._model.journal import Goal
from .._model.names import Mode, Operand
from .._model.objects import PciGpu
from .._model.profiles import Profile, ProfileError
from .._model.snapshot import Snapshot
from .._model.view import NodeView
from .._plan.values import nearest
from .owners import other_owners
from .registry import Finding, rule

NO_TARGET = rule(
    "no-target",
    "A change is never applied to every node by default.",
    "Set gpu_nodes, gpu_selector or gpu_groups.",
)
NO_GPU = rule(
    "node-has-no-gpu",
    "The operator only manages nodes that carry Node Feature Discovery's label for an NVIDIA PCI device.",
    "Leave the node out. If it does have a GPU, run diagnose.yml on it.",
)
NOT_READY = rule(
    "node-not-ready",
    "A node whose kubelet is down can neither stop nor start operands.",
    "Bring the node back, then run the same command again.",
)
UNKNOWN_PROFILE = rule(
    "unknown-profile",
    "The cluster's profile ConfigMap has no profile of that name.",
    "Use one of its profiles, or add yours to a ConfigMap that ClusterPolicy names.",
)
PROFILES_UNREADABLE = rule(
    "profiles-unreadable",
    "Without the profile ConfigMap, its manager cannot apply a profile and the result cannot be verified.",
    "Create or correct the ConfigMap that ClusterPolicy names.",
)
PROFILE_DOES_NOT_FIT = rule(
    "profile-does-not-fit",
    "The profile is for another GPU, so its manager would fail or make nothing.",
    "Choose a profile for this GPU.",
    acceptable=True,
)
SANDBOX_OFF = rule(
    "sandbox-disabled",
    "The operator ignores the mode label unless sandbox workloads are on.",
    "Set spec.sandboxWorkloads.enabled to true in ClusterPolicy (with Helm, the value of that name).",
)
OPERAND_OFF = rule(
    "operand-disabled",
    "The mode cannot offer devices without this operand.",
    "Turn the operand on.",
)
NO_DRIVER = rule(
    "no-driver-for-mode",
    "The operator is told not to bind the GPU in this mode, and nothing shows that the host does it instead.",
    "Turn the operand on, or install its driver on the host.",
    acceptable=True,
)
HOST_DRIVER = rule(
    "host-driver-in-the-way",
    "The VFIO and vGPU managers cannot unload a driver that the host installed, and fail for ever.",
    f"Remove the driver from the host, reboot, and remove the label {Operand.DRIVER.label} if it is there.",
)
MIG_IN_THE_WAY = rule(
    "mig-in-the-way",
    "MIG must be off before a node leaves container mode, and no MIG manager is running there to turn it off.",
    "Get the MIG manager running on the node, or turn MIG off on the host.",
)
TAINTED = rule(
    "taint-blocks-operands",
    "The operands do not tolerate this taint, so they would not come back once they are stopped.",
    "Remove the taint, or add it to spec.daemonsets.tolerations in ClusterPolicy.",
)

Check = Callable[[NodeView, Goal], Iterator[Finding]]


def request_refusals(snapshot: Snapshot, mode: Mode, vgpu_config: str | None) -> Iterator[Finding]:
    """Faults in what is asked, whichever nodes it is asked of. They refuse the run."""
    policy = snapshot.policy
    if policy is None:
        return
    if mode is not Mode.CONTAINER and not policy.sandbox:
        yield SANDBOX_OFF.finding(f"{mode} needs sandbox workloads, which ClusterPolicy {policy.name} has off")
        return
    disabled = [operand for operand in policy.essential_operands(mode) if not policy.enables(operand)]
    if mode is Mode.VGPU and not snapshot.operator.at_least(names.HOST_VGPU_MANAGER_WORKS):
        disabled += [] if policy.enables(Operand.VGPU_MANAGER) else [Operand.VGPU_MANAGER]
    for operand in disabled:
        fix = f"Set spec.{names.POLICY_SECTION[operand]}.enabled to true in ClusterPolicy."
        yield OPERAND_OFF.finding(f"{mode} needs the {operand}, which ClusterPolicy has off", fix=fix)
    if vgpu_config and not disabled:
        yield from _vgpu_profile_unknown(snapshot, vgpu_config, None)


def node_refusals(view: NodeView, goal: Goal) -> list[Finding]:
    """Conditions of one node that needs a change. They refuse that node only."""
    if not view.seen_by_operator:
        summary = "The operator does not see its GPU" if view.has_or_had_gpu else "It has no NVIDIA GPU"
        return [NO_GPU.finding(summary, node=view.name, evidence=[f"none of: {', '.join(names.NFD_GPU_LABELS)}"])]
    return [finding for check in _CHECKS for finding in check(view, goal)]


def restart_refusals(view: NodeView, goal: Goal) -> list[Finding]:
    """Why a node's operands would not come back, in the mode that it has, once they are stopped."""
    return [finding for check in (_ready, _operands_allowed, _taints) for finding in check(view, goal)]


def _ready(view: NodeView, goal: Goal) -> Iterator[Finding]:
    if not view.node.ready and not view.machine_config_updating:
        yield NOT_READY.finding("It is not Ready", node=view.name)


def _operands_allowed(view: NodeView, goal: Goal) -> Iterator[Finding]:
    needed = [*view.policy.essential_operands(goal.mode), *([Operand.MIG_MANAGER] if goal.mig_config else [])]
    if goal.mode is Mode.VGPU and not view.snapshot.operator.at_least(names.HOST_VGPU_MANAGER_WORKS):
        needed.append(Operand.VGPU_MANAGER)
    for label in (names.OPERANDS_SWITCH, *(operand.label for operand in needed)):
        if view.chosen_labels.get(label) == names.OFF:
            yield OPERAND_OFF.finding(f"An administrator set {label}=false", node=view.name, fix=_allow(view, label))
    if goal.mig_config and not view.policy.enables(Operand.MIG_MANAGER):
        fix = "Set spec.migManager.enabled to true in ClusterPolicy."
        yield OPERAND_OFF.finding("A MIG profile needs the MIG manager, which is off", node=view.name, fix=fix)


def _allow(view: NodeView, label: str) -> str:
    if view.entry:
        return f"Run rollback.yml, then set {label}=true."
    return (
        f"Set {label}=true on the node." if label in view.labels else f"Remove it from the annotation {names.PARKED}."
    )


def _driver(view: NodeView, goal: Goal) -> Iterator[Finding]:
    owner = names.GPU_OWNER[goal.mode]
    by_label = view.chosen_labels.get(owner.label) == names.OFF
    if view.policy.enables(owner) and not by_label:
        if goal.mode is not Mode.CONTAINER and view.driver_on_host:
            yield HOST_DRIVER.finding(
                f"It has an NVIDIA driver on the host, so it cannot be {goal.mode}", node=view.name
            )
    elif not _host_may_bind(view, goal.mode, by_label=by_label):
        section = f"spec.{names.POLICY_SECTION[owner]}.enabled"
        summary = (
            f"{goal.mode} needs the {owner}, which " + (f"{owner.label}=false" if by_label else section) + " turns off"
        )
        fix = _allow(view, owner.label) if by_label else f"Set {section} to true in ClusterPolicy."
        yield NO_DRIVER.finding(summary, node=view.name, fix=fix)


def _host_may_bind(view: NodeView, mode: Mode, *, by_label: bool) -> bool:
    """Whether a driver on the host could stand in for the operand that is turned off."""
    if mode is Mode.PASSTHROUGH:
        return False
    if view.offered_mode is mode and view.pod_of(names.GPU_OWNER[mode]) is None:
        return True
    features = view.snapshot.features.get(view.name)
    if features and features.modules is not None:
        return (names.VGPU_KERNEL_MODULE if mode is Mode.VGPU else names.DRIVER_KERNEL_MODULE) in features.modules
    return view.driver_on_host or not by_label


def _mig_can_be_turned_off(view: NodeView, goal: Goal) -> Iterator[Finding]:
    manager = view.pod_of(Operand.MIG_MANAGER)
    if goal.mode is not Mode.CONTAINER and view.mig_enabled and not (manager and manager.ready):
        profile = view.labels.get(names.MIG_CONFIG, "set up outside the operator")
        yield MIG_IN_THE_WAY.finding(f"MIG is on ({profile})", node=view.name)


def _taints(view: NodeView, goal: Goal) -> Iterator[Finding]:
    needed = (names.GPU_OWNER[goal.mode], *view.policy.essential_operands(goal.mode))
    daemonsets = [each for each in view.snapshot.daemonsets.values() if each.operand in needed]
    for taint in view.node.taints:
        if blocked := [each.name for each in daemonsets if taint.keeps_off(each)]:
            yield TAINTED.finding(f"It has the taint {taint.key}:{taint.effect}", node=view.name, evidence=blocked)


def _vgpu_profile_unknown(snapshot: Snapshot, name: str, node: str | None) -> Iterator[Finding]:
    configmap = snapshot.policy.vgpu_configmap if snapshot.policy else ""
    try:
        known = known_vgpu_profiles(snapshot)
    except ProfileError as error:
        yield PROFILES_UNREADABLE.finding(f"The vGPU profiles in {configmap} cannot be read: {error}", node=node)
        return
    if name not in known:
        yield UNKNOWN_PROFILE.finding(
            f"ConfigMap {configmap} has no vGPU profile {name}{nearest(name, known)}", node=node
        )


def _vgpu_profile(view: NodeView, goal: Goal) -> Iterator[Finding]:
    if goal.vgpu_config is None:
        return
    if unknown := list(_vgpu_profile_unknown(view.snapshot, goal.vgpu_config, view.name)):
        yield from unknown
        return
    profile = profile_for(view.snapshot, view.node, goal)
    misfits = [_misfit(view, profile, gpus) for gpus in possible_gpus(view.hardware, profile)]
    if all(misfits):
        fitting = [name for name in known_vgpu_profiles(view.snapshot) if board_of(name) in view.hardware.boards]
        yield PROFILE_DOES_NOT_FIT.finding(
            f"{goal.vgpu_config} does not fit its {view.hardware.model or 'GPU'}: {misfits[0]}",
            node=view.name,
            evidence=[f"the model is known from: {view.hardware.source}"],
            fix=f"Choose a profile for this GPU, such as {', '.join(fitting[:6])}." if fitting else None,
        )


def _misfit(view: NodeView, profile: Profile, gpus: tuple[PciGpu, ...]) -> str | None:
    """The manager applies every entry that matches a GPU, so each of them must fit."""
    wanted = [
        {board_of(kind) for entry in profile if entry.matches(index, gpu) for kind in entry.devices}
        for index, gpu in enumerate(gpus)
    ]
    for index, (gpu, boards) in enumerate(zip(gpus, wanted, strict=True)):
        cards = {card.board for card in cards_with_id(gpu.device, gpu.subsystem)}
        own = (cards & set(view.hardware.boards)) or cards or set(view.hardware.boards)
        if len(boards) > 1 or (own and boards - own):
            return f"it asks GPU {index} for {' and '.join(sorted(boards))} types"
    return None if any(wanted) else "none of its entries matches a GPU of this node"


def _mig_profile(view: NodeView, goal: Goal) -> Iterator[Finding]:
    name, boards = goal.mig_config, view.hardware.boards
    if name in (None, names.MIG_DISABLED):
        return
    capable = view.labels.get(names.MIG_CAPABLE) == names.ON or any(c.mig for c in CARDS if c.board in boards)
    if boards and not capable:
        yield PROFILE_DOES_NOT_FIT.finding(f"Its {view.hardware.model} has no MIG", node=view.name)
        return
    configmap = mig_configmap(view.snapshot, view.node)
    # Newer operators generate the default profiles from each node's hardware, once its MIG manager runs.
    generated = configmap == names.DEFAULT_MIG_CONFIGMAP and view.snapshot.operator.at_least(
        names.MIG_PROFILES_PER_NODE
    )
    try:
        known = known_mig_profiles(view.snapshot, view.node)
    except ProfileError as error:
        if not generated:
            yield PROFILES_UNREADABLE.finding(f"The MIG profiles cannot be read: {error}", node=view.name)
        return
    if name not in known:
        if not generated:
            summary = f"ConfigMap {configmap} has no MIG profile {name}{nearest(str(name), known)}"
            yield UNKNOWN_PROFILE.finding(summary, node=view.name)
        return
    options = view.expected(goal).options or ()
    slices = any(kind != WHOLE_GPU for entry in known[name] for kind in entry.devices)
    if not options or not slices:
        summary = f"{name} would leave it with no MIG device to offer under the cluster's MIG strategy"
        yield PROFILE_DOES_NOT_FIT.finding(summary, node=view.name)


def _owners(view: NodeView, goal: Goal) -> Iterator[Finding]:
    writes = {names.MODE: str(goal.mode), names.VGPU_CONFIG: goal.vgpu_config, names.MIG_CONFIG: goal.mig_config}
    if view.mode is not goal.mode:
        writes[names.OPERANDS_SWITCH] = names.OFF
        if view.mig_enabled:
            writes[names.MIG_CONFIG] = names.MIG_DISABLED
    yield from other_owners(view, {label: value for label, value in writes.items() if value})


_CHECKS: tuple[Check, ...] = (
    _ready,
    _operands_allowed,
    _driver,
    _mig_can_be_turned_off,
    _taints,
    _vgpu_profile,
    _mig_profile,
    _owners,
)
