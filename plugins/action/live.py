"""Run a module while showing its progress, and let it know if the playbook dies.

meta/runtime.yml routes every module that talks to a cluster through this action.
"""

from __future__ import annotations

import json
import os
import select
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

_PARENT_CHECK_SECONDS = 0.2


class ActionModule(ActionBase):
    _supports_check_mode = True

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        result: dict[str, Any] = super().run(tmp, task_vars)
        task_vars = task_vars or {}
        host = task_vars.get("inventory_hostname", "localhost")
        arguments = dict(self._task.args)
        try:
            if isinstance(arguments.get("kubeconfig"), Mapping):
                arguments["kubeconfig"] = self._as_file(arguments["kubeconfig"])
            with _progress_pipe("" if host == "localhost" else f"[{host}] ", quiet=bool(self._task.no_log)) as pipe:
                arguments["progress_pipe"] = pipe
                return result | dict(self._execute_module(module_args=arguments, task_vars=task_vars))
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)

    def _as_file(self, kubeconfig: Mapping[str, Any]) -> str:
        """As an argument, its tokens and keys would be logged."""
        folder = self._connection._shell.tmpdir or self._make_tmp_path()
        path = self._connection._shell.join_path(folder, "kubeconfig")
        return str(self._transfer_data(path, json.dumps(kubeconfig)))


@contextmanager
def _progress_pipe(prefix: str, *, quiet: bool) -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="gpufleet-") as folder:
        path = os.path.join(folder, "progress")
        os.mkfifo(path, 0o600)
        finished = threading.Event()
        pipe = os.open(path, os.O_RDWR | os.O_NONBLOCK)  # Also for writing, so that it never reads as ended.
        wake = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
        relay = threading.Thread(target=_relay, args=(pipe, finished, prefix, quiet), daemon=True)
        relay.start()
        try:
            yield path
        finally:
            finished.set()
            with suppress(OSError):
                os.write(wake, b"\n")
            relay.join()
            os.close(wake)


def _relay(pipe: int, finished: threading.Event, prefix: str, quiet: bool) -> None:
    """Closing the pipe is what cancels the module. A worker outlives a killed playbook, so this watches for that."""
    playbook, rest = os.getppid(), b""
    try:
        while os.getppid() == playbook:
            last_read = finished.is_set()
            if select.select([pipe], [], [], 0 if last_read else _PARENT_CHECK_SECONDS)[0]:
                *lines, rest = (rest + os.read(pipe, 65536)).split(b"\n")
                for line in () if quiet else filter(None, lines):
                    Display().display(prefix + line.decode(errors="replace"))
            elif last_read:
                return
    finally:
        os.close(pipe)
