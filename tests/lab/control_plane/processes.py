"""Child processes that cannot outlive this one."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

# The warden leads the children's process group. Its input closes when this process ends, even by kill -9.
WARDEN = 'read -r _; rm -rf "$1"; kill -s KILL 0'


class Processes:
    """Runs programs with their logs in `folder`, and removes both at the end."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self._warden = subprocess.Popen(
            ["sh", "-c", WARDEN, "lab-warden", folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )

    @property
    def pids(self) -> list[int]:
        return [self._warden.pid, *(child.pid for child in self._children.values())]

    def start(self, program: Path, arguments: Sequence[str]) -> None:
        # Collecting garbage less often trades some memory for CPU, which several labs have to share.
        environment = {"PATH": os.defpath, "GOGC": "300", "GOMAXPROCS": os.environ.get("GOMAXPROCS", "")}
        with self._log(program.name).open("ab") as log:
            self._children[program.name] = subprocess.Popen(
                [program, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self._folder,
                env=environment,
                process_group=self._warden.pid,
            )

    def check(self) -> None:
        """Raises, quoting its log, if a child has ended."""
        for name, child in self._children.items():
            if child.poll() is not None:
                ending = self._log(name).read_text(errors="replace")[-2000:]
                raise ChildProcessError(f"{name} ended with status {child.returncode}:\n{ending}")

    def kill(self, *names: str) -> None:
        for name in names:
            if child := self._children.pop(name, None):
                child.kill()
                child.wait()

    def close(self) -> None:
        self.kill(*self._children)
        self._warden.kill()
        self._warden.communicate()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _log(self, name: str) -> Path:
        return self._folder / f"{name}.log"
