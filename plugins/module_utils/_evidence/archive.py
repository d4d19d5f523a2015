"""Read the files of a folder, zip or tar into memory, within limits. Nothing is unpacked to disk."""

from __future__ import annotations

import bz2
import gzip
import lzma
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from .._rules.registry import FleetError, rule

NOT_FOUND = rule(
    "bundle-not-found",
    "The path in gpu_bundle does not exist, or may not be read.",
    "Correct the path. A relative one starts where Ansible was run.",
)
CORRUPT = rule(
    "bundle-corrupt",
    "The archive is damaged, cut short or encrypted, or it is no zip or tar at all.",
    "Copy it again, or unpack what can be saved and give the folder instead.",
)
TOO_LARGE = rule(
    "bundle-too-large",
    "The archive is past a limit that keeps it from filling this machine's memory: see docs/evidence.md.",
    "Unpack it, remove the largest logs and whatever is not part of the bundle, and give the folder instead.",
)

MIB = 1024 * 1024
_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
# zipfile raises RuntimeError for an encrypted member, and ValueError for an offset that makes no sense.
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)


@dataclass(frozen=True)
class Limits:
    entries: int = 100_000
    file_bytes: int = 512 * MIB
    total_bytes: int = 1024 * MIB


LIMITS = Limits()


class _Entry(NamedTuple):
    name: str
    size: int = 0
    read: Callable[[], bytes] | None = None
    """None for a folder, link or device."""


def read_files(path: Path, wanted: Callable[[PurePosixPath], bool], limits: Limits = LIMITS) -> dict[str, bytes]:
    """The wanted files, by their path inside. An archive inside is read as a folder, one level deep."""
    reader = _Reader(path, wanted, limits)
    try:
        if path.is_dir():
            reader.take(_folder(path))
        elif path.is_file():
            with path.open("rb") as stream:
                reader.take(reader.archive(stream))
        else:
            raise FleetError(NOT_FOUND.finding(f"There is no file or folder {path}"))
    except PermissionError as error:
        raise FleetError(NOT_FOUND.finding(f"Cannot read {error.filename}: {error.strerror}")) from None
    except (*_DAMAGE, OSError) as error:
        raise FleetError(CORRUPT.finding(f"{path} is not a readable zip or tar", evidence=[str(error)])) from None
    return reader.files


class _Reader:
    def __init__(self, path: Path, wanted: Callable[[PurePosixPath], bool], limits: Limits) -> None:
        self.files: dict[str, bytes] = {}
        self._path, self._wanted, self._limits = path, wanted, limits
        self._entries = self._bytes = 0

    def take(self, entries: Iterator[_Entry], inside: str = "") -> None:
        archives: dict[str, bytes] = {}
        for entry in entries:
            self._count(entry)
            name = PurePosixPath(inside, entry.name.replace("\\", "/").lstrip("/"))  # Windows zips use backslashes.
            if entry.read is None or name.name.startswith("._"):  # macOS adds a "._" twin of each file.
                continue
            if self._wanted(name):
                self.files[str(name)] = entry.read()
            elif not inside and name.name.lower().endswith(_ARCHIVE_SUFFIXES):
                archives[str(name)] = entry.read()
        # An archive that lies beside its own unpacked files adds nothing.
        if not any(PurePosixPath(name).suffix in (".yaml", ".json") for name in self.files):
            for nested, data in archives.items():
                self.take(self.archive(BytesIO(data)), nested)

    def archive(self, stream: IO[bytes]) -> Iterator[_Entry]:
        magic = stream.read(8)
        stream.seek(0)
        if magic.startswith(b"PK"):
            return _zip(stream)
        opener = next((opener for prefix, opener in _DECOMPRESSORS.items() if magic.startswith(prefix)), None)
        return self._tar(opener(stream) if opener else stream)

    def _tar(self, stream: IO[bytes]) -> Iterator[_Entry]:
        # Headers have sizes of their own, so the stream is metered as well as its files.
        metered: Any = _Metered(stream, self._limits.total_bytes + 2048 * self._limits.entries, self._refuse_total)
        with tarfile.open(fileobj=metered, mode="r|") as tar:
            for member in tar:
                content = tar.extractfile(member) if member.isfile() else None
                yield _Entry(member.name, max(member.size, 0), content.read if content else None)
        while metered.read(MIB):  # The checksum is at the very end.
            pass

    def _count(self, entry: _Entry) -> None:
        self._entries += 1
        self._bytes += entry.size
        if self._entries > self._limits.entries:
            self._refuse(f"has more than {self._limits.entries} entries")
        if entry.size > self._limits.file_bytes:
            self._refuse(f"holds {entry.name}, which is larger than {self._limits.file_bytes // MIB} MiB")
        if self._bytes > self._limits.total_bytes:
            self._refuse_total()

    def _refuse_total(self) -> None:
        self._refuse(f"unpacks to more than {self._limits.total_bytes // MIB} MiB")

    def _refuse(self, why: str) -> None:
        raise FleetError(TOO_LARGE.finding(f"{self._path} {why}"))


@dataclass
class _Metered:
    stream: IO[bytes]
    allowance: int
    refuse: Callable[[], None]

    def read(self, size: int) -> bytes:
        data = self.stream.read(size)
        self.allowance -= len(data)
        if self.allowance < 0:
            self.refuse()
        return data


def _folder(root: Path) -> Iterator[_Entry]:
    for folder, _, names in os.walk(root):
        yield _Entry(folder)
        for path in (Path(folder, name) for name in sorted(names)):
            if path.is_file() and not path.is_symlink():
                yield _Entry(path.relative_to(root).as_posix(), path.stat().st_size, path.read_bytes)


def _zip(stream: IO[bytes]) -> Iterator[_Entry]:
    def read(member: zipfile.ZipInfo) -> bytes:
        with archive.open(member) as content:
            return content.read(member.file_size + 1)  # Never much more than it declared, and its checksum is tested.

    with zipfile.ZipFile(stream) as archive:
        for member in archive.infolist():
            yield _Entry(member.filename, member.file_size, None if member.is_dir() else partial(read, member))
