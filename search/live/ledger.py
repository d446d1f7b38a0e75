"""The controller's SQLite file: all that must survive it. Times are epoch seconds."""

import json
import sqlite3
from collections.abc import Iterable
from typing import Any

from search.live.jobs import Job, Launch, Piece, Run
from simcore.inputs.database import LIVE_FORMAT

_SCHEMA = f"""
BEGIN;
CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE jobs (
    job_id INTEGER PRIMARY KEY, token TEXT UNIQUE, name TEXT, user TEXT,
    size REAL, max_gpus INTEGER, trials INTEGER, speedup TEXT,
    submit REAL, start REAL, end REAL, predicted_end REAL, expected_end REAL,
    outcome TEXT, exit_code INTEGER, notice TEXT
);
CREATE TABLE launches (job_id INTEGER PRIMARY KEY, launch TEXT);
CREATE TABLE pieces (
    job_id INTEGER, number INTEGER, estimate REAL, done REAL, has_run INTEGER, exit_code INTEGER,
    PRIMARY KEY (job_id, number)
);
CREATE TABLE runs (
    run_id INTEGER PRIMARY KEY, job_id INTEGER, number INTEGER, node TEXT, address TEXT, gpus TEXT,
    began REAL, delay REAL, ended REAL
);
CREATE INDEX open_runs ON runs (job_id) WHERE ended IS NULL;
CREATE VIEW history AS
    SELECT job_id, submit, start, end, sum(done) AS size, size AS size_estimate, max_gpus, trials AS gpu_trials,
        nullif(speedup, '[]') AS model, user
    FROM jobs JOIN pieces USING (job_id) WHERE outcome IS NOT NULL AND start IS NOT NULL GROUP BY job_id;
PRAGMA user_version = {LIVE_FORMAT};
COMMIT;
"""


class Ledger:
    """Nothing is written for good before `commit`."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self._do = database, database.execute
        self.commit = database.commit
        if not self._do("PRAGMA user_version").fetchone()[0]:
            database.executescript(_SCHEMA)

    def setting(self, key: str) -> Any:
        row = self._do("SELECT value FROM settings WHERE key = ?", (key,)).fetchone()
        return row and json.loads(row[0])

    def keep(self, key: str, value: Any) -> None:
        self._do("INSERT OR REPLACE INTO settings VALUES (?, ?)", (key, json.dumps(value)))

    def next_id(self) -> int:
        return self._do("SELECT coalesce(max(job_id), 0) + 1 FROM jobs").fetchone()[0]

    def add(self, job: Job, launch: Launch, **more: Any) -> None:
        row: dict[str, Any] = {"job_id": job.id, "size": job.size, "max_gpus": job.max_gpus, "trials": job.trials}
        row |= {"speedup": json.dumps(job.speedup), **more}
        self._do(f"INSERT INTO jobs ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", [*row.values()])
        self._do("INSERT INTO launches VALUES (?, ?)", (job.id, json.dumps(launch)))
        pieces = [(job.id, piece.number, piece.estimate) for piece in job.pieces]
        self._database.executemany("INSERT INTO pieces VALUES (?, ?, ?, 0, 0, NULL)", pieces)

    def launch(self, job: Job) -> Launch:
        return json.loads(self._do("SELECT launch FROM launches WHERE job_id = ?", (job.id,)).fetchone()[0])

    def outcome(self, job_id: int) -> str | None:
        row = self._do("SELECT outcome FROM jobs WHERE job_id = ?", (job_id,)).fetchone()
        return row and row[0]

    def tell(self, job: Job, notice: str) -> bool:
        """Returns whether it is news."""
        update = "UPDATE jobs SET notice = :notice WHERE job_id = :id AND notice IS NOT :notice"
        return self._do(update, {"notice": notice, "id": job.id}).rowcount > 0

    def expect(self, ends: Iterable[tuple[float | None, int]]) -> None:
        """Of each job's id, the latest prediction."""
        self._database.executemany("UPDATE jobs SET expected_end = ? WHERE job_id = ?", ends)

    def begin(self, run: Run) -> int:
        """Returns the run's id."""
        job = run.piece.job.id
        self._do("UPDATE jobs SET start = coalesce(start, ?) WHERE job_id = ?", (run.began, job))
        row = (job, run.piece.number, run.node, run.address, json.dumps(run.gpus), run.began, run.delay)
        return self._do("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, NULL)", row).lastrowid or 0

    def end(self, run: Run, now: float, exit_code: int | None) -> None:
        """The piece goes on unless it has an `exit_code`."""
        piece = run.piece
        self._do("UPDATE runs SET ended = ? WHERE run_id = ?", (now, run.id))
        self._do(
            "UPDATE pieces SET estimate = ?, done = ?, has_run = ?, exit_code = ? WHERE job_id = ? AND number = ?",
            (piece.estimate, piece.done, piece.has_run, exit_code, piece.job.id, piece.number),
        )

    def close(self, job: Job, now: float, is_cancelled: bool = False) -> str:
        """Returns the outcome. The job's environment, which may hold secrets, is not kept."""
        failed = self._do("SELECT exit_code FROM pieces WHERE job_id = ? AND exit_code != 0", (job.id,)).fetchone()
        outcome = "cancelled" if is_cancelled else "failed" if failed else "done"
        self._do(
            "UPDATE jobs SET outcome = ?, exit_code = ?, end = ? WHERE job_id = ?",
            (outcome, None if is_cancelled else failed[0] if failed else 0, now, job.id),
        )
        self._do("DELETE FROM launches WHERE job_id = ?", (job.id,))
        return outcome

    def unfinished(self) -> tuple[dict[int, Job], list[Run]]:
        """Jobs in arrival order, and the runs whose end was not heard of. Those may be of cancelled jobs."""
        rows = self._do(
            """SELECT * FROM jobs JOIN pieces USING (job_id) LEFT JOIN (SELECT * FROM runs WHERE ended IS NULL)
            USING (job_id, number) WHERE pieces.exit_code IS NULL AND (outcome IS NULL OR run_id IS NOT NULL)
            ORDER BY job_id, number"""
        )
        jobs: dict[int, Job] = {}
        runs = []
        for row in rows:
            job = Job(row["job_id"], row["size"], row["max_gpus"], row["trials"], tuple(json.loads(row["speedup"])))
            job = job if row["outcome"] else jobs.setdefault(job.id, job)
            piece = Piece(job, row["number"], row["estimate"], row["done"], bool(row["has_run"]))
            job.pieces.append(piece)
            if row["run_id"]:
                gpus, began = tuple(json.loads(row["gpus"])), row["began"]
                piece.run = Run(row["run_id"], piece, row["node"], row["address"], gpus, began, row["delay"], began)
                piece.run.is_orphan = True
                runs.append(piece.run)
        return jobs, runs
