"""The files of a run directory, and how they are written."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from search.errors import RunError

MANIFEST = "manifest.json"
EVALUATIONS = "evaluations"
BASELINES = "baselines.parquet"
VALIDATION = "validation.parquet"
FURTHER = "further.parquet"
GROUPS = "groups.parquet"
STATUS = "status.json"
FIDELITY = "fidelity.json"
AUDIT = "audit.json"
ADVICE = "advice.json"
REPORT = "report.html"
LOG = "run.log"
LOCK = ".lock"


def write_atomically(path: Path, content: bytes) -> None:
    """After a crash or a full disk, `path` holds either its old content or all the new."""
    temporary = path.with_name(f".{path.name}.{os.getpid()}.tmp")  # hidden from Parquet readers
    try:
        with temporary.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        with suppress(OSError):
            temporary.unlink()
        raise RunError(
            f"cannot write {path} ({error.strerror}); what was stored is intact, so mend that and run again"
        ) from None


def write_json(path: Path, data: Any) -> None:
    write_atomically(path, (json.dumps(data, indent=2, allow_nan=False) + "\n").encode())


def write_table(path: Path, table: pa.Table) -> None:
    buffer = pa.BufferOutputStream()
    pyarrow.parquet.write_table(table, buffer, compression="zstd", write_page_checksum=True)
    write_atomically(path, buffer.getvalue().to_pybytes())


def parts(directory: Path) -> list[Path]:
    return sorted((directory / EVALUATIONS).glob("part-*.parquet"))
