"""What runs in a Ray worker."""

import hashlib
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import simcore
from search.execution.base import Task


@cache
def code_fingerprint() -> str:
    """A hash of the source that decides an evaluation's result."""
    digest = hashlib.sha256()
    for folder in (Path(simcore.__file__).parent, Path(__file__).parent):
        for source in sorted(folder.rglob("*.py")):
            digest.update(source.read_text("utf-8").encode())
    return digest.hexdigest()[:12]


@lru_cache(maxsize=4)
def fetch(reference: Any) -> Task:
    """A task from the object store, unpacked once by each worker."""
    import ray

    return ray.get(reference)
