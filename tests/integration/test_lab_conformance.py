"""The lab answers to recordings of NVIDIA's own programs: the same procedure must go the same way."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.lab import Lab, Node, NodeSpec, NodeState, Timing, faults, labels
from tests.lab.history import Change
from tests.lab.operands.drivers import DONE

RECORDINGS = Path(__file__).resolve().parents[3] / "shared" / "recordings"
pytestmark = pytest.mark.skipif(not RECORDINGS.is_dir(), reason="the recordings are not beside this checkout")

STEERING_LABELS = (labels.deploy(""), labels.PRESENT, labels.MODE, labels.VGPU_CONFIG)
# The recordings' feature discovery was a model, which wrote only the count and the product.
RECORDED_LABELS = (*STEERING_LABELS, "nvidia.com/gpu.count", labels.PRODUCT)
# How long a node must stay in its end state. Some recordings end in a hang, which a slow success would resemble.
QUIET_SECONDS = 2

Write = dict[tuple[str, str], object]


@dataclass(frozen=True)
class Recording:
    name: str
    start: dict
    events: list[dict]
    end: dict

    @classmethod
    def read(cls, path: Path) -> Recording:
        first, *events, last = map(json.loads, path.read_text().splitlines())
        return cls(path.stem, first["start"], events, last["end"])

    def node(self) -> NodeSpec:
        start = self.start["labels"]
        node_faults: list[faults.Fault] = []
        if self.name.startswith("late-vfs") or self.name == "manager-held-until-vfs":
            node_faults.append(faults.LateVfs())
        if self.name == "node-written-during-change":
            # Which write a busy client spoils is chance: spoil the one that it did, and the report after it.
            got_to_pending = self.end["labels"][labels.VGPU_STATE] == "pending"
            node_faults.append(faults.LostNodeWrites(2, at="pause" if got_to_pending else "pending"))
        # There, the apply has to last until the test has deleted the manager.
        timing = Timing(profile_apply=600) if self.name == "manager-deleted-during-change" else Timing()
        return NodeSpec(
            self.name,
            mode=start.get(labels.MODE),
            vgpu_config=start.get(labels.VGPU_CONFIG),
            faults=node_faults,
            timing=timing,
        )


def summary(state: NodeState) -> dict:
    recorded = {k: v for k, v in state.labels.items() if k.startswith(RECORDED_LABELS)}
    return comparable({"labels": recorded, "cordoned": state.cordoned, "offers": state.offers, "pods": state.pods})


def comparable(state: dict) -> dict:
    """An empty deploy label lasts until anything, on any node, wakes the operator."""
    return {**state, "labels": {key: value for key, value in state["labels"].items() if value != ""}}


def recorded_writes(events: Iterable[dict]) -> list[Write]:
    def subject(key: str) -> tuple[str, str]:
        if key == "cordoned":
            return "cordon", ""
        return ("allocatable", key.split()[1]) if key.startswith("allocatable ") else ("label", key)

    changes = (event for event in events if not event.keys() & {"admin", "of"})
    return [{subject(key): value for key, value in event.items() if key != "t"} for event in changes]


def simulated_writes(history: Iterable[Change]) -> list[Write]:
    by_revision: dict[int, Write] = {}
    for change in history:
        by_revision.setdefault(change.revision, {})[change.kind, change.key] = change.value
    return list(by_revision.values())


def story(writes: list[Write], start: dict) -> dict[str, list]:
    """The order that matters: every write of a deploy, mode or profile label or of the cordon, and for each resource
    its counts. When allocatable drops among the label writes is the kubelet's timing, so it is kept apart."""
    current: dict[str, object] = {key: value or None for key, value in start["labels"].items()}
    told: dict[str, list] = {"node": [], "allocatable": []}
    for write in writes:
        step = {}
        for (kind, key), value in write.items():
            if kind == "allocatable":
                told["allocatable"].append((key, int(value)))
            elif kind == "cordon":
                step["cordoned"] = bool(value)
            elif kind == "label" and key.startswith(STEERING_LABELS) and current.get(key) != (value or None):
                step[key] = current[key] = value or None
        if step:
            told["node"].append(step)
    return told


def wait_for_the_moment(node: Node, recording: Recording, earlier: list[dict]) -> None:
    """Waits until the node has been through what the administrator had seen before acting."""
    so_far = story(recorded_writes(earlier), recording.start)["node"]
    pods = {event["of"]: event["pod"] for event in earlier if "of" in event}
    gone = {name for name, state in pods.items() if state == "gone"}
    node.wait_for(
        lambda state: (
            len(story(simulated_writes(node.history), recording.start)["node"]) >= len(so_far)
            and not gone & state.pods.keys()
        )
    )
    if any(step.get(labels.VGPU_STATE) == "failed" for step in so_far):  # The administrator then waited for the VFs.
        node.wait_for(lambda state: state.hardware.vgpu_ready)


def act(node: Node, action: object) -> None:
    match action:
        case {"label": changes}:
            node.label(changes)
        case {"delete pod of": daemonset}:
            node.delete_pod(daemonset)
        case "cordon":
            node.cordon()
        case str() if DONE in action:
            node.wait_for(lambda _: DONE in node.log(faults.VGPU_MANAGER))
        case str() if action.startswith("annotate the node"):
            pass  # LostNodeWrites does it.
        case _:
            raise AssertionError(f"No way to replay {action}")


def replay(node: Node, recording: Recording) -> None:
    assert summary(node.state) == comparable(recording.start)
    for position, event in enumerate(recording.events):
        if "admin" in event:
            wait_for_the_moment(node, recording, recording.events[:position])
            act(node, event["admin"])
    expected = story(recorded_writes(recording.events), recording.start)
    node.wait_for(lambda state: summary(state) == comparable(recording.end))
    time.sleep(QUIET_SECONDS)
    assert summary(node.state) == comparable(recording.end)
    assert story(simulated_writes(node.history), recording.start) == expected


@pytest.mark.parametrize("release", ["25.10.0", "26.7.0"])
def test_every_recording_replays(lab: Lab, release: str) -> None:
    paths = sorted((RECORDINGS / release).glob("*.jsonl"))
    recordings = [Recording.read(path) for path in paths if path.stem != "daemonsets"]
    assert recordings
    lab.install(release)
    nodes = lab.add_nodes(recording.node() for recording in recordings)

    with ThreadPoolExecutor(len(recordings)) as pool:
        replays = {r.name: pool.submit(replay, node, r) for node, r in zip(nodes, recordings, strict=True)}

    failures = [f"{name}: {error}" for name, outcome in replays.items() if (error := outcome.exception())]
    assert not failures, "\n\n".join(failures)
    assert lab.harm == []


@pytest.mark.parametrize("release", ["25.10.0", "26.7.0"])
def test_daemonsets_match_the_recorded_ones(lab: Lab, release: str) -> None:
    lab.install(release)
    recorded = map(json.loads, (RECORDINGS / release / "daemonsets.jsonl").read_text().splitlines())
    fields = ("selector", "nodeSelector", "updateStrategy", "tolerations", "initContainers", "containers")

    def described(spec: dict) -> tuple:
        pod = spec["template"]["spec"]
        names = ([container["name"] for container in pod[kind]] for kind in ("initContainers", "containers"))
        return (
            spec["selector"]["matchLabels"],
            pod["nodeSelector"],
            spec["updateStrategy"]["type"],
            pod["tolerations"],
            *names,
        )

    rendered = {ds["metadata"]["name"]: described(ds["spec"]) for ds in lab.api.list("/apis/apps/v1/daemonsets")}
    assert rendered == {entry["name"]: tuple(entry[field] for field in fields) for entry in recorded}
