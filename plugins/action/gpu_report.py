"""Show a result as a table, save it as JSON, and publish it as the job's artifact."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._plan import values
from ..module_utils._plan.result import Result
from ..module_utils._plan.summary import headline, render
from ..module_utils._rules.registry import rule

NOT_SAVED = rule("report-not-saved", "The path in gpu_report cannot be written.", "Choose another path.")


class ActionModule(ActionBase):
    _supports_check_mode = True
    _requires_connection = False
    _VALID_ARGS = frozenset({"result", "path"})

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        result = Result.load(self._task.args["result"])
        result.extra = {key: value for key, value in result.extra.items() if not key.startswith("_")}
        if path := values.text(self._task.args.get("path")):
            try:
                _save(Path(path).expanduser(), result)
            except OSError as error:
                result.stop(NOT_SAVED.finding(f"Cannot write {path}: {error.strerror}"))
        Display().display(render(result))
        return {
            "changed": False,
            "ok": result.ok,
            "headline": headline(result),
            "ansible_stats": {"data": {"gpufleet": result.dump()}, "per_host": False, "aggregate": False},
        }


def _save(path: Path, result: Result) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(result.dump(), indent=2) + "\n", encoding="utf-8")
