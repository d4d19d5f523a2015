"""A stretch of writing to a cluster: the lock held, the snapshot kept current, and the machine's actions done."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from copy import copy

from .._io import resources
from .._io.errors import ApiError
from .._io.feed import Feed
from .._io.journal_store import JournalStore
from .._io.lock import Lock
from .._machine import actions
from .._machine.rollout import Rollout, Tick
from .._model.objects import Node, Pod, Raw, dig
from .._model.snapshot import Snapshot, Tail
from .._rules.registry import Finding
from .context import Context
from .postmortem import Postmortem

_TICK_SECONDS = 0.25
_EPOCH = time.time() - time.monotonic()


def now() -> float:
    """Seconds since the epoch, on a clock that never jumps."""
    return _EPOCH + time.monotonic()


def run_strategy(vm: Raw) -> str:
    return str(dig(vm, "spec", "runStrategy") or ("Always" if dig(vm, "spec", "running") else "Halted"))


@contextmanager
def writing(context: Context, namespace: str, read: Callable[[], Snapshot], bundle: str | None) -> Iterator[Session]:
    """Reads the cluster again once the lock is held, as another run may have changed it meanwhile."""
    with Lock(context.cluster, namespace, context.console) as lock:
        snapshot = read()
        with Feed(context.cluster, snapshot) as feed:
            session = Session(context, snapshot, lock, feed, bundle)
            try:
                yield session
            finally:
                context.when_done.append(session.postmortem.finish)


class Session:
    def __init__(self, context: Context, snapshot: Snapshot, lock: Lock, feed: Feed, bundle: str | None) -> None:
        self.snapshot = snapshot
        self._context, self._cluster, self._lock, self._feed = context, context.cluster, lock, feed
        self._journal = JournalStore(self._cluster, snapshot.operator.namespace, snapshot.configmaps)
        before = copy(snapshot)
        before.nodes, before.daemonsets = dict(snapshot.nodes), dict(snapshot.daemonsets)
        before.pods = {node: dict(pods) for node, pods in snapshot.pods.items()}
        self.postmortem = Postmortem(context, before, bundle)

    def now(self) -> float:
        return now()

    def say(self, node: str | None, text: str) -> None:
        self.postmortem.timeline.append((self._cluster.now(), node, text))
        self._context.console.say(f"{node}: {text}" if node else text)

    def roll(self, rollout: Rollout) -> None:
        def step() -> bool:
            self.drive(rollout.tick(self.now()))
            self.follow(rollout.tails)
            return rollout.finished

        self.wait_until(step)

    def follow(self, tails: Collection[Tail]) -> None:
        self._feed.follow(tails)

    def wait_until(self, condition: Callable[[], bool], timeout: float = float("inf")) -> bool:
        """Asks after every change to the snapshot, and a few times a second so that timers run."""
        give_up = now() + timeout
        self._feed.wait(0)
        while True:
            self._lock.confirm()
            if self._feed.current and condition():
                return True
            if now() >= give_up:
                return False
            self._feed.wait(_TICK_SECONDS)

    def drive(self, tick: Tick) -> None:
        with suppress(StopIteration):
            action = next(tick)
            while True:
                action = tick.send(self.attempt(action))

    def attempt(self, action: actions.Action) -> Finding | None:
        """None if it was done, or the server's refusal. A server that does not answer ends the run."""
        try:
            self.perform(action)
        except ApiError as error:
            if error.status in (0, 401):
                raise
            return error.findings[0]
        return None

    def perform(self, action: actions.Action) -> None:
        match action:
            case actions.PatchNode():
                self._patch_node(action)
            case actions.DeletePod(pod):
                self._cluster.delete(resources.PODS, pod.name, pod.namespace, uid=pod.uid)
            case actions.EvictPod(pod):
                self._evict(pod)
            case actions.StopVm(vm) | actions.StartVm(vm):
                verb = "stop" if isinstance(action, actions.StopVm) else "start"
                self._vm_request(vm.namespace, vm.name, verb)
            case actions.ListHolders(node):
                self._list_holders(node)
            case actions.WriteJournal(put, drop):
                self._journal.write(put, drop)
                for record in drop:
                    self.snapshot.journal.drop(record)
                for record in put:
                    self.snapshot.journal.put(record)
            case actions.Investigate(node, failure):
                self.postmortem.investigate(self.snapshot, node, failure)

    def _patch_node(self, action: actions.PatchNode) -> None:
        # The UID keeps the write off a new node of the same name. A resourceVersion would starve on a busy node.
        metadata = {
            "uid": self.snapshot.nodes[action.node].uid,
            "labels": action.labels,
            "annotations": action.annotations,
        }
        patch: dict[str, object] = {"metadata": {key: value for key, value in metadata.items() if value}}
        if action.cordon is not None:
            patch["spec"] = {"unschedulable": action.cordon or None}
        try:
            self._feed.put(Node.parse(self._cluster.patch(resources.NODES, action.node, patch)))
        except ApiError as error:
            if error.status not in (404, 422):
                raise
            found = self._cluster.get(resources.NODES, action.node)
            if found and found["metadata"]["uid"] == metadata["uid"]:
                raise
            del self.snapshot.nodes[action.node]

    def _evict(self, pod: Pod) -> None:
        body = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
        path = self._cluster.path(resources.PODS, f"{pod.name}/eviction", pod.namespace)
        try:
            self._cluster.write("POST", path, f"evict {pod.title}", body, final=(409, 429, 500))
        except ApiError as error:
            if error.status not in (404, 409):
                raise

    def _vm_request(self, namespace: str, name: str, verb: str) -> None:
        path = self._cluster.path(resources.VM_ACTIONS, f"{name}/{verb}", namespace)
        # KubeVirt answers 409 or 500 while another request for the VM is under way. The machine asks again later.
        self._cluster.write("PUT", path, f"{verb} VM {namespace}/{name}", {}, final=(409, 500))

    def _list_holders(self, node: str) -> None:
        for pod in map(Pod.parse, self._cluster.list(resources.PODS, fieldSelector=f"spec.nodeName={node}")):
            self._feed.put(pod)
            stoppable = pod.vm and resources.VMS.plural in self.snapshot.objects
            if stoppable and (vm := self._cluster.get(resources.VMS, pod.vm, pod.namespace)):
                self.snapshot.vms[pod.vm_key] = run_strategy(vm)
