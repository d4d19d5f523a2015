"""Start the VMs that were stopped for a change, each as soon as it has somewhere safe to run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from .._model.devices import describe
from .._model.journal import StoppedVm
from .._model.objects import Pod
from .._model.snapshot import Snapshot
from .._model.view import NodeView
from .._rules.registry import Finding
from .._rules.state import VM_STILL_STOPPED
from .actions import StartVm, WriteJournal
from .drain import RETRY_SECONDS

ONCE, HALTED = "Once", "Halted"


def vm_result(vm: StoppedVm, reason: str | None) -> dict[str, Any]:
    """`reason` says why it does not run; None if it does."""
    identity = {"namespace": vm.namespace, "name": vm.name, "node": vm.node, "run_strategy": vm.run_strategy}
    return identity | {"running": reason is None, "reason": reason}


def never_restarted(vm: StoppedVm) -> str | None:
    reasons = {ONCE: "starting a Once VM would run its job again", HALTED: "it was already being stopped"}
    return reasons.get(vm.run_strategy)


class Room(NamedTuple):
    """A node, as the scheduler sees it when it places a VM."""

    labels: Mapping[str, str]
    free: Counter[str]

    @classmethod
    def on(cls, view: NodeView) -> Room:
        return cls(view.labels, Counter() if view.out_of_service else Counter(view.node.offers) - Counter(view.used))


def take(rooms: Iterable[Room], vm: StoppedVm) -> bool:
    """Reserve the VM's devices on the first node that could run it."""
    for room in rooms:
        if room.free >= Counter(vm.devices) and vm.node_selector.items() <= room.labels.items():
            room.free.subtract(vm.devices)
            return True
    return False


class VmKeeper:
    def __init__(self, snapshot: Snapshot, stopped_once: Iterable[str] = ()) -> None:
        self._snapshot = snapshot
        self.stopped_once = set(stopped_once)
        self._starting: dict[str, StoppedVm] = {}
        self._refused: dict[str, tuple[str, float]] = {}
        self.results: dict[str, dict[str, Any]] = {}
        self.findings: list[Finding] = []

    def due(self, still_to_change: Collection[str], now: float) -> StartVm | WriteJournal | None:
        """The next VM to start, or record to close. Call `started` or `refused` once a start was tried."""
        journal, launchers = self._snapshot.journal, self._launchers()
        for key in list(self._starting):
            pod = launchers.get(key)
            if pod and pod.phase == "Running":
                self.results[key] = vm_result(self._starting.pop(key), None)
        for key, vm in journal.vms.items():
            pod, entry = launchers.get(key), journal.nodes.get(vm.node)
            if key in self.results or key in self._starting:
                return WriteJournal(drop=(vm,))
            if pod:
                # Still there with its node's change over: the stop never happened, or an earlier run started it.
                if not pod.deleting and (entry is None or pod.node != vm.node) and not self._was_asked(vm):
                    self.results[key] = vm_result(vm, None)
                    return WriteJournal(drop=(vm,))
            elif reason := never_restarted(vm):
                self.give_up(vm, reason)
                return WriteJournal(drop=(vm,))
            elif now >= self._refused.get(key, ("", now))[1] and self._has_safe_room(vm, still_to_change, launchers):
                return StartVm(vm)
        return None

    def stopping(self, vm: StoppedVm) -> None:
        self._snapshot.vms[vm.key] = HALTED
        self.results.pop(vm.key, None)

    def refused(self, vm: StoppedVm, reason: str, now: float) -> None:
        """KubeVirt refuses a start until the old instance is gone, which can be after its pod."""
        self._refused[vm.key] = reason, now + RETRY_SECONDS

    def started(self, vm: StoppedVm) -> None:
        self.stopped_once.add(vm.key)
        self._refused.pop(vm.key, None)
        self._starting[vm.key] = vm

    def give_up(self, vm: StoppedVm, reason: str) -> None:
        self.results[vm.key] = vm_result(vm, reason)
        self.findings.append(VM_STILL_STOPPED.finding(f"VM {vm.key} does not run again: {reason}"))

    @property
    def in_motion(self) -> bool:
        """Whether waiting could change the fate of a VM."""
        launchers = self._launchers()
        return bool(self._starting) or any(
            key in launchers or key in self._refused for key in self._snapshot.journal.vms
        )

    def close(self, *, run_ends: bool) -> Iterator[WriteJournal]:
        """A record is kept for as long as a later step or a rollback could still start its VM."""
        for vm in self._starting.values():
            self.give_up(vm, "it was started, but its pod is not running yet")
        self._starting.clear()
        launchers = self._launchers()
        for vm in list(self._snapshot.journal.vms.values()) if run_ends else ():
            if vm.key in launchers or vm.key in self._refused:
                self.give_up(vm, "it is still stopping" if vm.key in launchers else self._refused[vm.key][0])
                continue
            self.give_up(vm, f"no node that it can run on has {describe(vm.devices)} free")
            if vm.node not in self._snapshot.journal.nodes:
                yield WriteJournal(drop=(vm,))

    def abandon(self) -> None:
        for vm in (*self._starting.values(), *self._snapshot.journal.vms.values()):
            if vm.key not in self.results:
                self.give_up(vm, "the run ended early; the same command goes on with it")

    def _was_asked(self, vm: StoppedVm) -> bool:
        return self._snapshot.vms.get(vm.key) == HALTED

    def _launchers(self) -> dict[str, Pod]:
        if not self._snapshot.journal.vms and not self._starting:
            return {}
        return {pod.vm_key: pod for pod in self._snapshot.all_pods() if pod.vm and not pod.finished}

    def _has_safe_room(self, vm: StoppedVm, still_to_change: Collection[str], launchers: dict[str, Pod]) -> bool:
        """The scheduler picks the node, so no node that is still to change may have room either."""
        snapshot = self._snapshot
        nodes = [node for node in snapshot.nodes.values() if vm.devices.keys() <= node.offers.keys()]
        rooms = {node.name: Room.on(NodeView(snapshot, node)) for node in nodes}
        if take([room for name, room in rooms.items() if name in still_to_change], vm):
            return False
        safe = [room for name, room in rooms.items() if name not in still_to_change]
        for key, other in self._starting.items():
            if key not in launchers or not launchers[key].node:
                take(safe, other)
        return take(safe, vm)
