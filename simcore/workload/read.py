"""Reading a job log and its speed-up curves."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from simcore import limits
from simcore.errors import InputError, shown
from simcore.models import Count, Model, parse
from simcore.workload import sheet as sheets
from simcore.workload.cells import Cells
from simcore.workload.clean import RawLog, clean
from simcore.workload.curves import Curves
from simcore.workload.files import read_bytes
from simcore.workload.sacct import Unit, is_sacct, read_sacct
from simcore.workload.swf import is_swf, read_swf
from simcore.workload.table import Workload
from simcore.workload.tabular import expected_headers, read_table

Source: TypeAlias = str | PathLike[str] | pd.DataFrame
_CURVE_COLUMNS = ("model", "gpus", "speedup")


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


@contextmanager
def naming(source: Source) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{'the DataFrame' if isinstance(source, pd.DataFrame) else source}: {error}") from None


def _read_log(source: Source, options: ReadOptions) -> RawLog:
    mapping = options.columns or {}
    if isinstance(source, pd.DataFrame):
        return read_table(sheets.from_frame(source), mapping, options.decimal, options.unit)
    content = read_bytes(Path(source))
    format = options.format or ("swf" if is_swf(content) else "sacct" if is_sacct(content) else "table")
    if format in ("swf", "sacct") and mapping:
        raise InputError(f"is {format}, whose columns are fixed; remove the mapping, or give format: table")
    if format == "swf" and options.unit is not None:
        raise InputError("is SWF, which counts processors only; remove the unit")
    if format in ("swf", "sacct"):
        # Job names may hold any bytes, and are not used.
        return (
            read_swf(content) if format == "swf" else read_sacct(content.decode("utf-8-sig", "replace"), options.unit)
        )
    return read_table(sheets.from_bytes(content, expected_headers(mapping)), mapping, options.decimal, options.unit)


def read_sheet(source: Source, mapping: Mapping[str, str]) -> sheets.Sheet:
    """A job table's cells."""
    return sheets.load(source, expected_headers(mapping))


def read_curves(source: Source | None, decimal: Literal[".", ","] | None) -> Curves | Literal["linear"] | None:
    if source is None or (isinstance(source, str) and source == "linear"):
        return None if source is None else "linear"
    with naming(source):
        sheet = sheets.load(source, _CURVE_COLUMNS)
        for name in _CURVE_COLUMNS:
            if name not in sheet:
                raise InputError(f"has no column {name}; a curve file has the columns {','.join(_CURVE_COLUMNS)}")
        cells = Cells(sheet, ("gpus", "speedup"), decimal)
        models, gpus, speedup = cells.text("model"), cells.numbers("gpus", limits.GPUS), cells.numbers("speedup", 1e9)
        points = pd.DataFrame({"model": models, "gpus": gpus, "speedup": speedup})
        sheet.refuse(sheet["model"], models.isna(), "is empty; name the model")
        sheet.refuse(sheet["gpus"], ~(gpus >= 1) | (gpus % 1 > 0), "is not a whole number of at least 1")
        sheet.refuse(sheet["gpus"], points.duplicated(["model", "gpus"]), "is given twice for this model; keep one")
        sheet.refuse(sheet["speedup"], ~(speedup >= 1e-6), "is not a positive speed-up")
        sheet.refuse(sheet["speedup"], (gpus == 1) & (np.abs(speedup - 1) > 1e-6), "must be 1 on one GPU; rescale")
        curves = {}
        for model, rows in points.sort_values("gpus").groupby("model"):
            if rows["gpus"].iloc[0] != 1:
                raise InputError(f"model {shown(model)} has no row for 1 GPU; add one with speed-up 1")
            curves[str(model)] = (rows["gpus"].to_numpy(), np.r_[1.0, rows["speedup"].to_numpy()[1:]])
        return Curves(curves)
