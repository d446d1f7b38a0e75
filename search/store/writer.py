"""The driver's sole hold on a run directory."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
from filelock import FileLock, Timeout

from search.store import files
from search.store.manifest import check_continues, read_manifest
from simcore.errors import InputError

_FLUSH_EVERY = 1.0  # seconds
_PART_ROWS = 20_000


class RunWriter:
    """Adds trials to a run.

    The newest part is replaced whole by a longer one until it is full. So a slow run does not make
    thousands of files, and no reader ever sees a row twice or half a file.
    """

    def __init__(self, directory: Path, manifest: dict[str, Any]) -> None:
        self.directory, self._manifest = directory, manifest
        self._metrics = list(manifest["metrics"])
        self._schema = files.trial_schema(self._metrics)
        self._lock = FileLock(directory / files.LOCK)
        self._flushed = time.monotonic()

    def __enter__(self) -> "RunWriter":
        """Take the directory, and check that it is new or holds the same experiment. Nothing is stored yet."""
        self._made_directory = not self.directory.exists()
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            if not (self.directory / files.MANIFEST).exists() and any(self.directory.glob("[!.]*")):
                raise InputError(f"{self.directory}: holds other files and is not a run; choose another --out")
            self._lock.acquire(timeout=0)
        except Timeout:
            raise InputError(
                f"{self.directory}: another `schedfront run` is writing here; let it end, or choose another --out"
            ) from None
        except OSError as error:
            raise InputError(f"{self.directory}: cannot hold a run ({error.strerror}); choose another --out") from None
        try:
            self._load()
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        try:
            self.flush()
        finally:
            self._lock.release()
            if self._made_directory and not (self.directory / files.MANIFEST).exists():
                with suppress(OSError):
                    (self.directory / files.LOCK).unlink(missing_ok=True)
                    self.directory.rmdir()

    def _load(self) -> None:
        if (self.directory / files.MANIFEST).exists():
            stored = read_manifest(self.directory)
            check_continues(self.directory, stored, self._manifest)
            self._manifest = self._manifest | {"versions": stored["versions"]}
        self.stored_versions: dict[str, str] = self._manifest["versions"]
        self.stored_trials = files.read_trials(self.directory, self._metrics)
        self.baselines = {
            row["baseline"]: row for row in files.read_baselines(self.directory, self._metrics).to_pylist()
        }
        numbers = [int(digits) for part in files.parts(self.directory) if (digits := part.stem[5:]).isdigit()]
        # One value, replaced in one step, so that an interrupt cannot make a row be written twice.
        self._part: tuple[int, pa.Table, list[tuple[Any, ...]]] = (
            max(numbers, default=-1) + 1,
            self._schema.empty_table(),
            [],
        )

    def begin(self) -> None:
        files.write_json(self.directory / files.MANIFEST, self._manifest)
        (self.directory / files.EVALUATIONS).mkdir(exist_ok=True)
        for leftover in (self.directory / files.EVALUATIONS).glob(".part-*.tmp"):
            leftover.unlink()

    def add_trial(self, row: tuple[Any, ...]) -> None:
        """`row` follows `files.trial_schema`."""
        self._part[2].append(row)

    def add_baseline(self, row: dict[str, Any]) -> None:
        self.baselines[row["baseline"]] = row
        table = pa.Table.from_pylist(list(self.baselines.values()), files.baseline_schema(self._metrics))
        files.write_table(self.directory / files.BASELINES, table)

    def flush_if_due(self) -> bool:
        due = time.monotonic() - self._flushed >= _FLUSH_EVERY
        if due:
            self.flush()
        return due

    def flush(self) -> None:
        number, written, rows = self._part
        if rows:
            fresh = pa.Table.from_arrays([list(column) for column in zip(*rows)], schema=self._schema)
            table = pa.concat_tables([written, fresh]).combine_chunks()
            files.write_table(self.directory / files.EVALUATIONS / f"part-{number:06d}.parquet", table)
            self._part = (
                (number + 1, self._schema.empty_table(), []) if len(table) >= _PART_ROWS else (number, table, [])
            )
        self._flushed = time.monotonic()
