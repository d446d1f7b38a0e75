"""The files that commands write."""

import gzip
from pathlib import Path
from typing import Any

from simcore.inputs.errors import InputError
from simcore.inputs.saving import save


def save_text(text: str, path: Path) -> None:
    save(path, text.encode())


def save_table(table: Any, path: Path) -> None:
    """Write a DataFrame as Parquet, or as CSV in which no text can be taken for a spreadsheet formula."""
    from search.report.downloads import as_csv

    content = table.to_parquet(index=False) if path.suffix == ".parquet" else as_csv(table).encode()
    save(path, gzip.compress(content) if path.suffix == ".gz" else content)


def refuse_to_overwrite(path: Path | None) -> None:
    """For files that people go on to edit or add to."""
    if path is not None and path.exists():
        raise InputError(f"{path}: already exists; remove it, or choose another --out")
