"""What a run is: its experiment, its workload and the software that made it."""

import json
import platform
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from search.store.files import MANIFEST
from simcore.errors import InputError, shown

FORMAT_VERSION = 1
_LIBRARIES = ("schedfront", "numpy", "scipy", "numba", "optuna", "pymoo", "moocore", "ray")
_KEYS = {"format_version", "experiment", "workload", "periods", "metrics", "samplers", "versions"}
# Where files are kept may change; the workload's hash says whether their content has.
_FREE_TO_CHANGE = {("name",), ("current",), ("budget",), ("seeds",), ("workload", "trace"), ("workload", "curves")}


def library_versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in _LIBRARIES}}


def read_manifest(directory: Path) -> dict[str, Any]:
    path = directory / MANIFEST
    try:
        manifest = json.loads(path.read_bytes())
        found = int(manifest["format_version"])
    except OSError:
        raise InputError(
            f"{directory}: is not a run (it has no {MANIFEST}); give the --out of `schedfront run`"
        ) from None
    except (ValueError, KeyError, TypeError):
        manifest, found = {}, 0
    if found > FORMAT_VERSION:
        raise InputError(
            f"{directory}: was written in format version {found}, and this schedfront reads up to {FORMAT_VERSION}; "
            "upgrade schedfront"
        )
    if found < 1 or not manifest.keys() >= _KEYS:
        raise InputError(f"{path}: is damaged; restore it from a copy, or run again with another --out")
    return manifest


def check_continues(directory: Path, stored: dict[str, Any], wanted: dict[str, Any]) -> None:
    """Refuse unless `wanted` is the stored run, or that run with more budget, seeds or searches."""
    for difference in _differences(stored, wanted):
        raise InputError(f"{directory}: holds another experiment: {difference}. Undo that, or choose another --out")


def _differences(stored: dict[str, Any], wanted: dict[str, Any]) -> Iterator[str]:
    old, new = stored["experiment"], wanted["experiment"]
    if old.get("current") and not new.get("current"):
        yield f"current was {old['current']} and is now not set"
    kept_searches = {label: search for label, search in new["searches"].items() if label in old["searches"]}
    yield from _changes(old, {**new, "searches": kept_searches}, ())
    if stored["workload"]["hash"] != wanted["workload"]["hash"]:
        yield f"the workload's jobs or curves have changed since they were read from {old['workload'].get('trace')}"
    for label in kept_searches:
        if stored["samplers"][label].get("own_code") != wanted["samplers"][label].get("own_code"):
            yield f"the space or sampler that you registered for {label} now proposes other policies"
    if new["budget"] < old["budget"]:
        yield f"budget was {old['budget']} and is now {new['budget']}, but it may only grow"
    if missing := [seed for seed in old["seeds"] if seed not in new["seeds"]]:
        yield f"seeds no longer has {missing}, but seeds may only be added"


def _changes(old: Any, new: Any, path: tuple[str, ...]) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from _changes(old.get(key), new.get(key), (*path, key))
    elif old != new and path not in _FREE_TO_CHANGE:
        before, after = ("not set" if value is None else shown(value) for value in (old, new))
        yield f"{'.'.join(path)} was {before} and is now {after}"
