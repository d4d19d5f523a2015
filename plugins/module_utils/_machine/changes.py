"""The kinds of change, by the name that a journal entry stores."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from .._model.journal import Direction, Entry
from .mode_change import change_mode
from .operand_change import change_operand
from .repair import repair_node
from .replacement import replace_pods
from .step import Change

MODE_CHANGE = "mode"
REPAIR = "repair"
UPGRADE = "upgrade"
OPERAND_CHANGE = "operand"


def _to_goal(entry: Entry) -> str:
    return f"{'rolling back' if entry.direction is Direction.ROLLBACK else 'changing'} to {entry.goal}"


def _to_version(entry: Entry) -> str:
    undo, version = entry.options["undo"], entry.options["version"]
    target = f"version {version}" if version else f"the {'former' if undo else 'new'} operands"
    return f"{'rolling back' if undo else 'upgrading'} to {target}"


def _of_operand(entry: Entry) -> str:
    undoing = "undoing the change that has" if entry.direction is Direction.ROLLBACK else "having"
    return f"{undoing} its {entry.options['operand']} {entry.options['wanted']}"


class Kind(NamedTuple):
    step: Change
    playbooks: str
    """What to run in order to finish one that was interrupted."""
    undoable: bool = True
    """If not, a node that fails goes back into service as it is, unless it is in the middle of a step."""
    title: Callable[[Entry], str] = _to_goal
    """What the progress line says as a node begins."""


CHANGES = {
    MODE_CHANGE: Kind(change_mode, "the switch or apply_fleet.yml"),
    OPERAND_CHANGE: Kind(change_operand, "the module gpu_operand", undoable=False, title=_of_operand),
    REPAIR: Kind(repair_node, "repair.yml", undoable=False),
    UPGRADE: Kind(replace_pods, "upgrade_driver.yml or upgrade_operator.yml", title=_to_version),
}
