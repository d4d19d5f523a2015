"""Installs the control plane's programs from conda-forge, once per user."""

from __future__ import annotations

import asyncio
import fcntl
import hashlib
import os
import shutil
from pathlib import Path

PACKAGES = ("etcd", "kubernetes-server 1.34.*", "kubernetes-client 1.34.*", "kubernetes-helm")


def bin_dir() -> Path:
    """The folder that holds etcd, the Kubernetes servers, kubectl and helm."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpufleet-lab"
    prefix = cache / hashlib.sha256(repr(PACKAGES).encode()).hexdigest()[:12]
    complete = prefix / ".complete"
    if not complete.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / "install.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                shutil.rmtree(prefix, ignore_errors=True)
                asyncio.run(_install(prefix, cache))
                complete.touch()
    return prefix / "bin"


async def _install(prefix: Path, cache: Path) -> None:
    import rattler  # Slow to import, and needed only the first time.

    records = await rattler.solve(
        ["conda-forge"],
        list(PACKAGES),
        gateway=rattler.Gateway(cache_dir=cache / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, target_prefix=prefix, cache_dir=cache / "packages", show_progress=False)
