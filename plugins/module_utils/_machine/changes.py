"""The kinds of change, by the name that a journal entry stores."""

from __future__ import annotations

from typing import NamedTuple

from .mode_change import change_mode
from .operand_change import change_operand
from .repair import repair_node
from .replacement import replace_pods
from .step import Change

MODE_CHANGE = "mode"
REPAIR = "repair"
UPGRADE = "upgrade"
OPERAND_CHANGE = "operand"


class Kind(NamedTuple):
    step: Change
    playbooks: str
    """What to run in order to finish one that was interrupted."""
    undoable: bool = True
    """If not, a node that fails goes back into service as it is, unless it is in the middle of a step."""


CHANGES = {
    MODE_CHANGE: Kind(change_mode, "the switch or apply_fleet.yml"),
    OPERAND_CHANGE: Kind(change_operand, "the module gpu_operand", undoable=False),
    REPAIR: Kind(repair_node, "repair.yml", undoable=False),
    UPGRADE: Kind(replace_pods, "upgrade_driver.yml or upgrade_operator.yml"),
}
