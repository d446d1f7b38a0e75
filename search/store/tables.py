"""The tables of a run directory. Each has its own columns, and then one for each metric."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet

from simcore.inputs.errors import InputError


class Trial(NamedTuple):
    search: str
    seed: int
    trial: int
    policy: str
    status: str
    error: str | None
    seconds: float
    repeat: bool
    sampler_seconds: float
    values: Sequence[float]  # of the metrics


def ours(column: str, metrics: Collection[str]) -> str:
    """A user's metric may be called `seconds` or `error`. It keeps its name, and our column gives way."""
    return ours(f"trial_{column}", metrics) if column in metrics else column


class Layout:
    """`first` are the columns that every run has. A run from before one of `added` has nulls there."""

    def __init__(self, first: Mapping[str, pa.DataType], added: Mapping[str, pa.DataType] | None = None) -> None:
        self.first, self.added = dict(first), dict(added or {})

    def schema(self, metrics: Sequence[str]) -> pa.Schema:
        return pa.schema(
            {ours(name, metrics): kind for name, kind in (self.first | self.added).items()}
            | dict.fromkeys(metrics, pa.float64())
        )

    def of_columns(self, columns: Mapping[str, Any], metrics: Sequence[str]) -> pa.Table:
        nulls = pa.nulls(len(columns[next(iter(self.first))]))
        schema = self.schema(metrics)
        arrays = [nulls if name in self.added and name not in columns else columns[name] for name in schema.names]
        return pa.Table.from_arrays(arrays, schema=schema)

    def read(self, path: Path, metrics: Sequence[str]) -> pa.Table:
        """Empty if there is no such file."""
        if not path.exists():
            return self.schema(metrics).empty_table()
        try:
            file = pyarrow.parquet.ParquetFile(pa.BufferReader(path.read_bytes()), page_checksum_verification=True)
            table = file.read()
            return self.of_columns(dict(zip(table.column_names, table.columns)), metrics)
        except (pa.ArrowException, OSError, KeyError):
            raise InputError(
                f"{path}: is cut short or damaged; move it out of the run, and `schedfront run` will redo what it held"
            ) from None


_TEXT, _WHOLE, _NUMBER = pa.string(), pa.int64(), pa.float64()
_RESULT = {"policy": _TEXT, "status": _TEXT, "error": _TEXT, "seconds": _NUMBER}
TRIALS = Layout(
    {"search": _TEXT, "seed": _WHOLE, "trial": _WHOLE, **_RESULT, "repeat": pa.bool_(), "sampler_seconds": _NUMBER}
)
BASELINES = Layout({"baseline": _TEXT, **_RESULT})
VALIDATION = Layout({"policy": _TEXT, "check": _TEXT, "level": _NUMBER, "block": _WHOLE, "settling_s": _NUMBER})
GROUPS = Layout({"policy": _TEXT, "by": _TEXT, "group": _TEXT, "jobs": _WHOLE, "mean": _NUMBER})
