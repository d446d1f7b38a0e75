"""Reading a job log, in whichever format it has."""

import logging
from pathlib import Path
from typing import Literal

import pandas as pd

from simcore.inputs.errors import InputError, naming
from simcore.inputs.files import read_bytes
from simcore.inputs.models import Count, Model
from simcore.workload.clean import RawLog, clean
from simcore.workload.readers import sheet as sheets
from simcore.workload.readers.curve_file import read_curves
from simcore.workload.readers.history import is_history, read_history
from simcore.workload.readers.sacct import Unit, read_sacct
from simcore.workload.readers.sacct_rows import is_sacct
from simcore.workload.readers.sheet import Source
from simcore.workload.readers.swf import is_swf, read_swf
from simcore.workload.readers.tabular import expected_headers, read_table
from simcore.workload.table import Workload

_log = logging.getLogger(__name__)


class ReadOptions(Model):
    limit: Count | None = None
    format: Literal["table", "csv", "tsv", "parquet", "pcs", "helios", "acme", "swf", "sacct"] | None = None
    columns: dict[str, str] | None = None
    decimal: Literal[".", ","] | None = None
    unit: Unit | None = None
    partition: str | None = None


def read_log(source: Source, curves: Source | None, options: ReadOptions) -> Workload:
    if is_history(source):
        with naming(source):
            return read_history(Path(str(source)), options.limit, options.partition)
    known = read_curves(curves, options.decimal)
    with naming(source):
        workload = clean(_read_log(source, options), known, options.limit, options.partition)
    _log.debug("read %d jobs as %s, with the columns %s", len(workload), workload.format, ", ".join(workload.columns))
    return workload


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
