"""Time a command, count its API requests, and watch its memory."""

import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tests.support.run import FRUGAL, environment


@dataclass(frozen=True)
class Measured:
    seconds: float
    requests: int
    megabytes: float
    output: str


def measure(lab, command, **variables):
    """The command runs with Ansible's default settings, and must succeed."""
    env = {name: value for name, value in environment(lab, **variables).items() if name not in FRUGAL}
    lab.forget_requests()
    with tempfile.TemporaryFile() as output:
        began, peak = time.monotonic(), 0
        process = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT)
        while process.poll() is None:
            peak = max(peak, _kilobytes(process.pid))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.25)
        seconds = time.monotonic() - began
        output.seek(max(0, output.tell() - 5000))
        tail = output.read().decode(errors="replace")
    if process.returncode:
        raise SystemExit(f"{command[1]} failed:\n{tail}")
    return Measured(seconds, len(lab.requests()), peak / 1024, tail)


def _kilobytes(pid):
    """The proportional set size of a process and its descendants, which counts shared pages once."""
    try:
        rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
        children = [
            int(each) for path in Path(f"/proc/{pid}/task").glob("*/children") for each in path.read_text().split()
        ]
    except OSError:
        return 0
    own = next((int(line.split()[1]) for line in rollup.splitlines() if line.startswith("Pss:")), 0)
    return own + sum(map(_kilobytes, children))


def row(case, measured, figure, unit, *, at_most=None, at_least=None):
    met = figure <= at_most if at_most is not None else figure >= at_least
    target = f"at most {at_most:g}{unit}" if at_most is not None else f"at least {at_least:g}{unit}"
    return (
        f"| {case} | {measured} | {figure:.{2 if figure < 100 else 0}f}{unit} | {target} | {'yes' if met else 'no'} |"
    )
