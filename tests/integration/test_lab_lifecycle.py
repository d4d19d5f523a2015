"""A lab starts and stops cleanly, whatever happens to the process that owns it."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.lab.control_plane.binaries import bin_dir

ROOT = Path(__file__).resolve().parents[2]
NOBODY = 65534
SERVERS_AND_WARDEN = 5


@contextlib.contextmanager
def lab_process() -> Iterator[tuple[subprocess.Popen[str], Path]]:
    with subprocess.Popen(
        [sys.executable, "-m", "tests.lab", "up", "--nodes", "solo:vm-passthrough"],
        cwd=ROOT,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            line = next(line for line in process.stdout if line.startswith("export KUBECONFIG="))
            yield process, Path(line.strip().partition("=")[2])
        finally:
            process.kill()


def process_status(pid: int) -> tuple[str, int] | None:
    """A process's state and parent."""
    try:
        state, parent, *_ = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return state, int(parent)


def children_of(parent: int) -> list[int]:
    pids = (int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdigit())
    return [pid for pid in pids if (status := process_status(pid)) and status[1] == parent]


def survivors(pids: list[int], patience: float = 20) -> list[int]:
    deadline = time.monotonic() + patience
    while (
        alive := [pid for pid in pids if (status := process_status(pid)) and status[0] != "Z"]
    ) and time.monotonic() < deadline:
        time.sleep(0.05)
    return alive


@pytest.mark.parametrize(("ending", "status"), [(signal.SIGTERM, 0), (signal.SIGKILL, -signal.SIGKILL)])
def test_nothing_is_left_behind(ending: signal.Signals, status: int) -> None:
    with lab_process() as (process, kubeconfig):
        children = children_of(process.pid)
        assert len(children) == SERVERS_AND_WARDEN

        process.send_signal(ending)

        assert process.wait(60) == status
        assert survivors(children) == []
        assert not kubeconfig.parent.exists()


def test_run_lends_a_lab_to_a_command_without_root() -> None:
    arguments = ["run", "--nodes", "solo", "--", "sh", "-c", "kubectl get nodes -o name; exit 3"]
    with tempfile.TemporaryDirectory() as home:
        python, options = as_nobody(Path(home)) if os.geteuid() == 0 else (sys.executable, {})
        command = [python, "-m", "tests.lab", *arguments]
        result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False, **options)
    assert (result.returncode, result.stdout.split()) == (3, ["node/control-plane", "node/solo"]), result.stderr


def as_nobody(home: Path) -> tuple[str, dict[str, object]]:
    """A Python that the user nobody can run, and the options that run it so."""
    environment = {"PATH": os.defpath, "HOME": str(home), "PYTHONPATH": sysconfig.get_path("purelib")}
    options = {"user": NOBODY, "group": NOBODY, "extra_groups": [], "env": environment}
    # Ours may be under root's home; the system's will do if it is the same version.
    for python in (sys.executable, f"python{sysconfig.get_python_version()}"):
        with contextlib.suppress(OSError, subprocess.CalledProcessError):
            subprocess.run([python, "-c", "import tests.lab"], cwd=ROOT, capture_output=True, check=True, **options)
            share_programs(home)
            return python, options
    pytest.skip("no other user can run Python in this checkout")


def share_programs(home: Path) -> None:
    """Fills another user's cache, to save a download."""

    def link_or_copy(source: str, target: str) -> None:
        try:
            os.link(source, target)
        except OSError:
            shutil.copy(source, target)

    prefix = bin_dir().parent
    cached = home / ".cache" / prefix.parent.name / prefix.name
    shutil.copytree(prefix, cached, symlinks=True, copy_function=link_or_copy)
    for folder in (home, home / ".cache"):
        os.chown(folder, NOBODY, NOBODY)
