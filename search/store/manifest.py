"""Reading a run's manifest, in any format that has been released."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

from search.store.files import MANIFEST
from simcore.inputs.errors import InputError
from simcore.model.registry import family_of

FORMAT_VERSION = 2
_KEYS = {"format_version", "experiment", "workload", "periods", "metrics", "samplers", "versions", "model", "defaults"}


def is_run(path: object) -> bool:
    return isinstance(path, str | PathLike) and Path(path, MANIFEST).is_file()


def read_manifest(directory: Path) -> dict[str, Any]:
    """As it was stored, with whatever later formats have added."""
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
    try:
        for upgrade in _UPGRADES[found - 1 :]:
            manifest |= upgrade(manifest)
    except (InputError, KeyError, TypeError):
        found = 0
    if found < 1 or not manifest.keys() >= _KEYS:
        raise InputError(f"{path}: is damaged; restore it from a copy, or run again with another --out")
    return manifest


def _after_format_1(manifest: dict[str, Any]) -> dict[str, Any]:
    """It named no model, and left the defaults of its day unsaid."""
    family = family_of(manifest["experiment"]["cluster"]).name
    defaults = json.loads(Path(__file__).with_name("defaults-1.json").read_bytes())
    return {
        "model": {"family": family, "revision": 1},
        "defaults": {"experiment": defaults["experiment"], **defaults[family]},
    }


_UPGRADES = (_after_format_1,)  # each gives the keys that the next format added
