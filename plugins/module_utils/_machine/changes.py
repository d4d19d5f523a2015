"""The kinds of change, by the name that a journal entry stores."""

from __future__ import annotations

from typing import NamedTuple

from .mode_change import change_mode
from .step import Change

MODE_CHANGE = "mode"


class Kind(NamedTuple):
    step: Change
    playbooks: str
    """What to run in order to finish one that was interrupted."""


CHANGES = {
    MODE_CHANGE: Kind(change_mode, "the switch or apply_fleet.yml"),
}
