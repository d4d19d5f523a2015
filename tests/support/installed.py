"""The collection as a user gets it: built, and installed outside the checkout."""

import functools
import tempfile
from pathlib import Path

from tests.support.run import BIN, ROOT, run_command

_folder = tempfile.TemporaryDirectory(prefix="gpufleet-installed-")


def _galaxy(*arguments):
    done = run_command(BIN / "ansible-galaxy", "collection", *arguments, cwd=_folder.name)
    assert done.returncode == 0, done.stdout


@functools.cache
def tarball() -> Path:
    _galaxy("build", ROOT, "--output-path", _folder.name)
    return next(Path(_folder.name).glob("*.tar.gz"))


def install(source, collections: Path) -> Path:
    _galaxy("install", source, "--collections-path", collections, "--force")
    return collections


@functools.cache
def from_tarball() -> Path:
    """A collections path."""
    return install(tarball(), Path(_folder.name, "collections"))
