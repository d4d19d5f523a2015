"""Pack files in each of the forms in which people send them."""

from __future__ import annotations

import tarfile
import zipfile
from collections.abc import Mapping
from functools import partial
from io import BytesIO
from pathlib import Path

Files = Mapping[str, bytes]


def as_tar(files: Files, mode: str = "w:gz") -> bytes:
    buffer = BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, BytesIO(data))
    return buffer.getvalue()


def as_zip(files: Files) -> bytes:
    buffer = BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


PACKERS = {
    "folder": None,
    "zip": as_zip,
    "tar": partial(as_tar, mode="w"),
    "tar.gz": as_tar,
    "tar.xz": partial(as_tar, mode="w:xz"),
}


def pack(files: Files, folder: Path, form: str) -> Path:
    path = folder / f"sent.{form}"
    if packer := PACKERS[form]:
        path.write_bytes(packer(files))
        return path
    for name, data in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(data)
    return path
