"""Open one of our bundles, or NVIDIA's must-gather, wherever in a folder or archive it lies."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath

from .._io import resources
from .._model.objects import DaemonSet, Features, Node, Pod, Raw
from .._report.run import Run
from .._rules.registry import FleetError, rule
from . import layout, must_gather
from .archive import CORRUPT, LIMITS, Limits, read_files
from .contents import Bundle

NOT_A_BUNDLE = rule(
    "bundle-not-recognised",
    "The path holds neither a bundle from gather.yml nor the output of NVIDIA's must-gather, or it holds several.",
    "Give the archive or the folder of exactly one of them.",
)

_PARSERS: dict[resources.Resource, Callable[[Raw], object]] = {
    resources.NODES: Node.parse,
    resources.PODS: Pod.parse,
    resources.DAEMONSETS: DaemonSet.parse,
    resources.NODE_FEATURES: Features.parse,
}


def open_bundle(path: str | os.PathLike[str], limits: Limits = LIMITS) -> Bundle:
    """Raises FleetError if the path is missing, damaged, too large or no bundle."""
    location = Path(path).expanduser()
    files = read_files(location, _may_belong, limits)
    own = _folders_of(name for name in files if PurePosixPath(name).name == layout.MANIFEST)
    roots = own or _folders_of(name for name in files if must_gather.FILE.fullmatch(PurePosixPath(name).name))
    if len(roots) != 1:
        summary = f"{location} holds {len(roots) or 'no'} bundles"
        raise FleetError(NOT_A_BUNDLE.finding(summary, evidence=[root or "./" for root in roots[:10]]))
    inside = {name.removeprefix(roots[0]): data for name, data in files.items() if name.startswith(roots[0])}
    try:
        bundle = layout.load(inside) if own else must_gather.load(inside, location.resolve().name)
        _check_shapes(bundle)
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise FleetError(CORRUPT.finding(f"A file in {location} is damaged", evidence=[repr(error)])) from None
    return bundle


def _may_belong(path: PurePosixPath) -> bool:
    return (
        path.name in (layout.MANIFEST, layout.HELM, layout.RUN, layout.OUTCOME)
        or (path.parent.name, path.suffix) == ("objects", ".json")
        or (path.parts[-4:-3], path.suffix) == (("logs",), ".log")
        or bool(must_gather.FILE.fullmatch(path.name))
    )


def _folders_of(names: Iterable[str]) -> list[str]:
    return sorted({name[: name.rfind("/") + 1] for name in names})


def _check_shapes(bundle: Bundle) -> None:
    """An API server vouches for its objects; a file does not. Fail here, not in the middle of a diagnosis."""
    for kind, objects in bundle.objects.items():
        if not all(isinstance(raw["metadata"]["name"], str) for raw in objects):
            raise TypeError(f"an object in {kind} has no name")
    for resource, parse in _PARSERS.items():
        for raw in bundle.held(resource):
            parse(raw)
    for record in filter(None, (bundle.run, bundle.outcome)):
        Run.load(record)
