"""A cluster in memory with a clock of its own, for throwing thousands of seconds of faults at the state machine.

It is cruder than the lab, and needs to be only as exact as the invariants that it checks.
"""

import json
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import count

from plugins.module_utils._jobs.context import Context
from plugins.module_utils._jobs.rollout import Campaign
from plugins.module_utils._jobs.session import Session
from plugins.module_utils._machine import actions
from plugins.module_utils._model.journal import dump_record, load_record
from plugins.module_utils._model.objects import Features, Pod
from plugins.module_utils._plan.fleet import parse_groups, resolve_groups
from plugins.module_utils._plan.plan import make_plan
from plugins.module_utils._plan.result import Outcome
from plugins.module_utils._plan.settings import Settings
from plugins.module_utils._rules.registry import FleetError
from tests.support import objects
from tests.support.kill import Killed
from tests.support.objects import MODE_OFFERS, MODE_OPERANDS, OPERANDS, Objects, nvidia

MODE, PROFILE, STATE = (f"nvidia.com/{key}" for key in ("gpu.workload.config", "vgpu.config", "vgpu.config.state"))
DEPLOY = "nvidia.com/gpu.deploy."
VGPUS = {"A2-2Q": 8, "A2-4Q": 4}


@cache
def _pod(node, operand, ready):
    at = None if ready else OPERANDS[operand].init.split()[0]
    return Pod.parse(objects.operand_pod(node, operand, at=at))


@dataclass
class Machine:
    broken_mode: str | None = None
    applies_to_lose: int = 0
    vgpus: str | None = None
    seen_profile: str | None = None
    vfs: bool = False
    operands: dict = field(default_factory=dict)


class World(Session):
    """Stands where the I/O would. `harm` and `openings` are what the tests judge."""

    def __init__(self, random, modes, *, landing=0.0, blips=0.0, logs=True):
        cluster = Objects()
        for name, mode in modes.items():
            cluster.add_node(name, mode)
        self.snapshot, self.random, self.clock = cluster.snapshot(), random, 0.0
        self.landing, self.blips, self.logs = landing, blips, logs
        self.machines = {name: Machine() for name in modes}
        self.kill_after, self.harm, self.openings, self.writes = None, [], [], 0
        self.said, self.seconds_to_investigate = [], 0
        self._unwatched, self._ids, self._followed = [], count(), set()
        for name, mode in modes.items():
            self.snapshot.features[name] = Features.parse(objects.node_feature(name, "25b6"))
            machine, self.snapshot.pods[name] = self.machines[name], {}
            for operand in MODE_OPERANDS[mode]:
                self._put_operand(name, operand, ready=True)
            if mode == "vm-vgpu":
                machine.vfs, machine.vgpus, machine.seen_profile = True, "A2-2Q", "A2-2Q"

    def run(self, options, kill_after=None):
        """One run of the same code that a module runs once it has the lock. None if it was killed."""
        self.kill_after, self._followed = kill_after, set()
        self.snapshot.tails.clear()
        self._deliver()
        settings = Settings.parse(options, self.clock)
        requests = parse_groups(options, settings)

        def plan_for(snapshot):
            return make_plan(snapshot, settings, resolve_groups(snapshot, requests, settings, {}), "mode")

        context = Context(options)
        try:
            Campaign(context, settings, plan_for).carry_out(self)
        except Killed:
            return None
        except FleetError as error:
            context.result.stop(*error.findings)
        context.result.settle_planned(Outcome.SKIPPED)
        return context.result

    def now(self):
        return self.clock

    def say(self, node, text):
        self.said.append((node, text))

    def follow(self, tails):
        self._followed = tails

    def wait_until(self, condition, timeout=20_000):
        give_up = self.clock + timeout
        while not condition():
            if self.clock > give_up:
                assert timeout < 20_000, "the run never ends"
                return False
            self.pass_time()
        return True

    def perform(self, action):
        self._maybe_land()
        match action:
            case actions.PatchNode(node, labels, annotations, cordon):
                stops = labels.get(DEPLOY + "operands") == "false" or labels.get(PROFILE) not in (
                    None,
                    self.machines[node].vgpus,
                )
                if stops and self.holders(node):
                    self.harm.append((node, labels))
                old = self.snapshot.nodes[node]
                cordoned = old.cordoned if cordon is None else cordon
                self.update(node, labels, annotations=_merged(old.annotations, annotations), cordoned=cordoned)
                if PROFILE in labels and labels[PROFILE] is None:
                    self.machines[node].seen_profile = None
            case actions.DeletePod(pod) | actions.EvictPod(pod):
                self.snapshot.drop_pod(pod)
                operands = self.machines[pod.node].operands
                self.machines[pod.node].operands = {key: each for key, each in operands.items() if each != pod}
            case actions.WriteJournal(put, drop):
                self._journal_write(put, drop)
            case actions.ListHolders():
                return self._deliver()
            case actions.Investigate():
                self.clock += self.seconds_to_investigate
                return None
        self.writes += 1
        if self.kill_after is not None:
            self.kill_after -= 1
            if not self.kill_after:
                raise Killed
        return None

    def _journal_write(self, put, drop):
        journal = self.snapshot.journal
        for record in drop:
            journal.drop(record)
        for record in put:
            if record.node not in journal.nodes:
                self.openings.append((record.node, dict(journal.nodes), dict(self.snapshot.nodes)))
            journal.put(load_record(json.loads(json.dumps(dump_record(record)))))

    def holders(self, name):
        pods = [*self.snapshot.pods[name].values(), *self._unwatched]
        return [pod for pod in pods if pod.node == name and pod.requests]

    def update(self, name, labels=(), **fields):
        node = self.snapshot.nodes[name]
        self.snapshot.nodes[name] = replace(node, labels=_merged(node.labels, dict(labels)), **fields)

    def _maybe_land(self):
        """The scheduler places a pod, and the watch has not told the run yet."""
        node = self.random.choice(list(self.snapshot.nodes.values()))
        # The driver manager lifts the cordon only while the node offers nothing, or what it no longer has.
        serving = node.offers and node.offers == self._devices(node.name) and node.ready and not node.cordoned
        if serving and self.random.random() < self.landing:
            wanted = {next(iter(node.offers)): 1}
            self._unwatched.append(Pod.parse(objects.pod(f"job-{next(self._ids)}", node.name, wanted)))

    def _deliver(self):
        while self._unwatched:
            self.snapshot.put_pod(self._unwatched.pop())

    def pass_time(self):
        self.clock += 2
        self._deliver()
        for name in self.machines:
            if not self.snapshot.nodes[name].ready or self._chance(self.blips):
                self.update(name, ready=self._chance(0.4))
                continue
            for pod in self.holders(name):
                if self._chance(0.05):
                    self.snapshot.drop_pod(pod)
            for actor in (self._operator, self._kubelet, self._vgpu_managers, self._allocatable):
                if self._chance(0.7):
                    actor(name, self.snapshot.nodes[name].labels, self.machines[name])

    def _chance(self, probability):
        return self.random.random() < probability

    def _operator(self, name, labels, machine):
        own = () if labels.get(DEPLOY + "operands") == "false" else MODE_OPERANDS[labels[MODE]]
        self.update(
            name, {DEPLOY + each: labels.get(DEPLOY + each, "true") if each in own else None for each in OPERANDS}
        )

    def _kubelet(self, name, labels, machine):
        for operand in OPERANDS:
            pod, wanted = machine.operands.get(operand), labels.get(DEPLOY + operand) == "true"
            if pod and not wanted:
                self.snapshot.drop_pod(machine.operands.pop(operand))
            elif wanted and not pod:
                self._put_operand(name, operand, ready=False)
            elif pod and not pod.ready and labels[MODE] != machine.broken_mode and self._chance(0.6):
                self._put_operand(name, operand, ready=True)
                if operand == "driver":
                    self.update(name, cordoned=False)

    def _put_operand(self, name, operand, *, ready):
        operands = self.machines[name].operands
        uid = operands[operand].uid if operand in operands else f"{next(self._ids):013}"
        operands[operand] = replace(_pod(name, operand, ready), uid=uid)
        self.snapshot.put_pod(operands[operand])

    def _vgpu_managers(self, name, labels, machine):
        manager, device_manager = (machine.operands.get(key) for key in ("vgpu-manager", "vgpu-device-manager"))
        machine.vfs = bool(manager and manager.ready) and (machine.vfs or self._chance(0.2))
        machine.vgpus = machine.vgpus if machine.vfs else None
        for tail in self._followed if self.logs else ():
            if manager and tail.log.pod == manager.name:
                self.snapshot.tails[tail] = "Done, now waiting for signal" if machine.vfs else ""
        if not (device_manager and device_manager.ready):
            machine.seen_profile = None
        elif PROFILE in labels and machine.seen_profile != labels[PROFILE]:
            machine.seen_profile = labels[PROFILE]
            if machine.applies_to_lose:
                machine.applies_to_lose -= 1
            else:
                machine.vgpus = labels[PROFILE] if machine.vfs else None
                self.update(name, {STATE: "success" if machine.vfs else "failed"})

    def _devices(self, name):
        mode, machine = self.snapshot.nodes[name].labels[MODE], self.machines[name]
        if not all(each in machine.operands and machine.operands[each].ready for each in MODE_OPERANDS[mode]):
            return {}
        if mode != "vm-vgpu":
            return nvidia(MODE_OFFERS[mode])
        return nvidia({f"NVIDIA_{machine.vgpus}": VGPUS[machine.vgpus]}) if machine.vgpus else {}

    def _allocatable(self, name, labels, machine):
        self.update(name, offers=self._devices(name))


def _merged(old, changes):
    return {key: value for key, value in {**old, **changes}.items() if value is not None}
