"""Read option values as people and AWX surveys write them: a string is accepted anywhere, and "" means unset."""

from __future__ import annotations

import difflib
import math
import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, NoReturn, TypeVar

import yaml

from .._model.names import Mode
from .._rules.registry import FleetError, rule

Choice = TypeVar("Choice", bound=StrEnum)

BAD_VALUE = rule(
    "invalid-value", "A variable or option has a value that cannot be read.", "Correct it; docs/variables.md lists all."
)

_DURATION = re.compile(r"(?:(\d+)d)?(?:(\d+)h)?(?:(\d+)m(?:in)?)?(?:(\d+(?:\.\d+)?)s?)?")
_MODES = {"vgpu": Mode.VGPU, "passthrough": Mode.PASSTHROUGH, "container": Mode.CONTAINER}


def refuse(name: str, value: Any, wanted: str) -> NoReturn:
    raise FleetError(BAD_VALUE.finding(f"{name} is {value!r}, but must be {wanted}"))


def nearest(word: str, known: Iterable[str]) -> str:
    """A "did you mean" clause, or nothing."""
    by_lower = {each.lower(): each for each in sorted(known)}
    close = difflib.get_close_matches(word.lower(), by_lower, n=3, cutoff=0.6)
    return f" (did you mean {' or '.join(by_lower[each] for each in close)}?)" if close else ""


def text(value: Any) -> str | None:
    return None if value is None else str(value).strip() or None


def words(name: str, value: Any) -> tuple[str, ...]:
    """A list, or a string with commas, spaces or lines between the items."""
    if isinstance(value, dict | bool):
        refuse(name, value, "a list, or names separated by commas")
    items = value if isinstance(value, list | tuple) else [value]
    found = (word for item in items for word in re.split(r"""[\s,;\[\]"']+""", text(item) or ""))
    return tuple(dict.fromkeys(filter(None, found)))


def structure(name: str, value: Any) -> Any:
    """A list or mapping, which a survey or `-e name=...` delivers as YAML or JSON text."""
    if not isinstance(value, str):
        return value
    try:
        return yaml.safe_load(value.replace("\N{NO-BREAK SPACE}", " "))  # As text pasted from a web page has.
    except yaml.YAMLError as error:
        # The text is not quoted: it would bury the cause, and Helm values can hold passwords.
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "it has a control character")
        where = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise FleetError(BAD_VALUE.finding(f"{name} is not valid YAML or JSON{where}: {problem}")) from None


def flag(name: str, value: Any, default: bool = False) -> bool:
    word = (text(value) or str(default)).lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        refuse(name, value, "true or false")
    return word in ("true", "yes", "on", "1")


def whole_number(name: str, value: Any, default: int, least: int = 0) -> int:
    word = text(value) or str(default)
    if not re.fullmatch(r"[0-9]+(\.0)?", word) or float(word) < least:
        refuse(name, value, f"a whole number of at least {least}")
    return int(float(word))


def seconds(name: str, value: Any, default: float) -> float:
    duration = _duration(text(value) or str(default))
    if duration is None:
        refuse(name, value, "a number of seconds, or a duration such as 20m or 1h30m")
    return duration


def _duration(word: str) -> float | None:
    match = _DURATION.fullmatch(word.replace(" ", "").lower())
    if not match:
        return None
    return sum(float(part or 0) * unit for part, unit in zip(match.groups(), (86400, 3600, 60, 1), strict=True))


def moment(name: str, value: Any, now: float) -> float | None:
    """Seconds since the epoch, from a duration, an ISO 8601 time, or the next HH:MM on the local clock."""
    word = text(value)
    if word is None:
        return None
    try:
        if clock := re.fullmatch(r"(\d?\d):(\d\d)", word):
            start = datetime.fromtimestamp(now)
            today = start.replace(hour=int(clock[1]), minute=int(clock[2]), second=0, microsecond=0)
            return (today if today > start else today + timedelta(days=1)).timestamp()
        duration = _duration(word)
        return datetime.fromisoformat(word).timestamp() if duration is None else now + duration
    except ValueError:
        refuse(name, value, "a duration (90m), a time of day (05:30) or an ISO 8601 time (2027-01-31T05:30:00Z)")


def choice(name: str, value: Any, choices: type[Choice]) -> Choice | None:
    word = text(value)
    if word is not None and word.lower() not in tuple(choices):
        refuse(name, value, f"one of {', '.join(choices)}{nearest(word, choices)}")
    return choices(word.lower()) if word else None


def mode(name: str, value: Any) -> Mode | None:
    word = re.sub(r"^vm|[-_ ]", "", (text(value) or "").lower())
    return _MODES.get(word) or choice(name, value, Mode)


def window(name: str, value: Any, default: str = "1") -> str:
    """A count or a percentage, as text until the group's size is known."""
    word = (text(value) or default).replace(" ", "")
    if not word.endswith("%"):
        return str(whole_number(name, word, 1, least=1))
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?%", word) or not 0 < float(word[:-1]) <= 100:
        refuse(name, value, "a count, or a percentage above 0% and up to 100%")
    return word


def window_size(word: str, nodes: int) -> int:
    return max(1, math.floor(nodes * float(word[:-1]) / 100)) if word.endswith("%") else int(word)
