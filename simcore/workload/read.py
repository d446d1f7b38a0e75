"""Reading a job log, in whichever format it has."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import pandas as pd

from simcore.errors import InputError, naming
from simcore.models import Count, Model, parse
from simcore.workload import sheet as sheets
from simcore.workload.clean import RawLog, clean
from simcore.workload.curve_file import read_curves
from simcore.workload.files import read_bytes
from simcore.workload.sacct import Unit, read_sacct
from simcore.workload.sacct_rows import is_sacct
from simcore.workload.sheet import Source
from simcore.workload.swf import is_swf, read_swf
from simcore.workload.table import Workload
from simcore.workload.tabular import expected_headers, read_table


class ReadOptions(Model):
    limit: Count | None = None
    format: Literal["table", "csv", "tsv", "parquet", "pcs", "helios", "acme", "swf", "sacct"] | None = None
    columns: dict[str, str] | None = None
    decimal: Literal[".", ","] | None = None
    unit: Unit | None = None
    partition: str | None = None


def read_workload(
    source: Source,
    *,
    curves: Source | None = None,
    limit: int | None = None,
    format: str | None = None,
    columns: Mapping[str, str] | None = None,
    decimal: str | None = None,
    unit: str | None = None,
    partition: str | None = None,
) -> Workload:
    """Read a job log from a file, plain or gzipped, or from a DataFrame.

    `curves` is a table of `model,gpus,speedup`, or "linear". `limit` keeps the earliest jobs.
    `format` overrides what is recognised from the content. `columns` maps our column names to
    the log's. `decimal` settles whether 1,500 is a thousand and a half. `unit` is what an sacct,
    Helios or Acme log schedules: "nodes", "cpus" or "gpus". `partition` keeps the jobs of one queue.
    """
    options = parse(
        ReadOptions,
        {
            "limit": limit,
            "format": format,
            "columns": columns,
            "decimal": decimal,
            "unit": unit,
            "partition": partition,
        },
    )
    known = read_curves(curves, options.decimal)
    with naming(source):
        return clean(_read_log(source, options), known, options.limit, options.partition)


def _read_log(source: Source, options: ReadOptions) -> RawLog:
    mapping = options.columns or {}
    if isinstance(source, pd.DataFrame):
        return read_table(sheets.from_frame(source), mapping, options.decimal, options.unit)
    content = read_bytes(Path(source))
    format = options.format or ("swf" if is_swf(content) else "sacct" if is_sacct(content, bool(mapping)) else "table")
    if format in ("swf", "sacct") and mapping:
        raise InputError(f"is {format}, whose columns are fixed; remove the mapping, or give format: table")
    if format == "swf" and options.unit is not None:
        raise InputError("is SWF, which counts processors only; remove the unit")
    if format == "swf":
        return read_swf(content)
    if format == "sacct":  # job names may hold any bytes, and are not used
        return read_sacct(content.decode("utf-8-sig", "replace"), options.unit)
    return read_table(sheets.from_bytes(content, expected_headers(mapping)), mapping, options.decimal, options.unit)
