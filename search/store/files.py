"""The files of a run directory, and how they are written and read."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from search.errors import RunError
from simcore.errors import InputError

MANIFEST = "manifest.json"
EVALUATIONS = "evaluations"
BASELINES = "baselines.parquet"
VALIDATION = "validation.parquet"
FIDELITY = "fidelity.json"
REPORT = "report.html"
LOCK = ".lock"

_RESULT = [("policy", pa.string()), ("status", pa.string()), ("error", pa.string()), ("seconds", pa.float64())]


def trial_schema(metrics: Sequence[str]) -> pa.Schema:
    trial = [("search", pa.string()), ("seed", pa.int64()), ("trial", pa.int64())]
    proposal = [("repeat", pa.bool_()), ("sampler_seconds", pa.float64())]
    return pa.schema([*trial, *_RESULT, *proposal, *((name, pa.float64()) for name in metrics)])


def baseline_schema(metrics: Sequence[str]) -> pa.Schema:
    return pa.schema([("baseline", pa.string()), *_RESULT, *((name, pa.float64()) for name in metrics)])


def validation_schema(metrics: Sequence[str]) -> pa.Schema:
    check = [("policy", pa.string()), ("check", pa.string()), ("level", pa.float64()), ("block", pa.int64())]
    return pa.schema([*check, *((name, pa.float64()) for name in ("settling_s", *metrics))])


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


def read_table(path: Path, schema: pa.Schema) -> pa.Table:
    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(path.read_bytes()), page_checksum_verification=True)
        return file.read().select(schema.names).cast(schema)
    except (pa.ArrowException, OSError, KeyError):
        raise InputError(
            f"{path}: is cut short or damaged; move it out of the run, and `schedfront run` will redo what it held"
        ) from None


def parts(directory: Path) -> list[Path]:
    return sorted((directory / EVALUATIONS).glob("part-*.parquet"))


def read_trials(directory: Path, metrics: Sequence[str]) -> pa.Table:
    schema = trial_schema(metrics)
    return pa.concat_tables([schema.empty_table(), *(read_table(part, schema) for part in parts(directory))])


def read_baselines(directory: Path, metrics: Sequence[str]) -> pa.Table:
    return _read_if_there(directory / BASELINES, baseline_schema(metrics))


def read_validation(directory: Path, metrics: Sequence[str]) -> pa.Table:
    return _read_if_there(directory / VALIDATION, validation_schema(metrics))


def _read_if_there(path: Path, schema: pa.Schema) -> pa.Table:
    return read_table(path, schema) if path.exists() else schema.empty_table()
