"""The live view of a run, which only reads the run's directory, and the server that shows it on loopback."""

import json
import secrets
import threading
import time
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from search.evaluation.protocol import CRASHED, kind_of_error
from search.plain import plain
from search.report import findings
from search.report.names import Names
from search.report.page import card
from search.report.plots import web
from search.report.plots.gallery import Gallery
from search.report.templating import plotly_script, template
from search.store import files
from search.store.files import BEAT, Status, is_held, read_status
from search.store.tables import run_column
from search.studies.judging import decision_of
from search.studies.results import Results
from search.studies.validation import is_validated
from simcore.inputs.errors import InputError
from simcore.inputs.times import format_duration

_SILENCE = 5 * BEAT  # after which a driver is not taken to be running
_PATIENCE, _TIMES_THE_LONGEST = 120.0, 5  # without a result, before a running one is called stalled
_IDLE_FOR_EACH_BUSY = 20  # so that reading a large run takes a twentieth of one core at most
_MOST_ERRORS = 10


class Watcher:
    """Follows whichever run is in a directory. There may be none yet, and one may take the place of another."""

    def __init__(self, directory: Path) -> None:
        self._directory, self._next_read = directory, 0.0
        self._stamp: Any = None
        self._status: Status | None = None
        self._changed = -_SILENCE  # when the status was last seen to, since another machine's clock may differ
        self._version = 0

    def view(self, known: int | None = None) -> dict[str, Any]:
        """Return what the page shows.

        The plots and failures are left out if the page has the version `known` of them.
        """
        if not (self._directory / files.MANIFEST).exists():
            self._stamp, self._next_read = None, 0.0
            return _without_a_run(
                "waiting", f"There is no run in {self._directory} yet. It will appear here when it starts."
            )
        self._read_if_due()
        status, results = read_status(self._directory), self._results
        if status and self._status and status.time != self._status.time:
            self._changed = time.monotonic()
        self._status = status
        state, sentence = self._state(status)
        done = max(len(results.evaluations), status.done if status and state == "running" else 0)
        live = status if state == "running" else None
        rate = live.rate if live and done < results.planned else None
        tiles = {
            "Evaluations": f"{done:,} of {results.planned:,}",
            "Each second": f"{rate:,.{0 if rate >= 100 else 2}f}" if rate else "-",
            "Time left": format_duration((results.planned - done) / rate) if rate else "-",
            "Busy workers": f"{live.busy:,} of {live.workers:,}" if live else "-",
            "On the frontier": f"{len(results.frontier):,}",
            "Failed": f"{len(results.errors):,}",
        }
        view = {"name": results.experiment["name"], "state": state, "sentence": sentence, "tiles": tiles}
        view |= {"version": self._version, "has_report": state == "finished" and self.report.exists()}
        return view if known == self._version else view | self._drawn

    @property
    def report(self) -> Path:
        return self._directory / files.REPORT

    def _state(self, status: Status | None) -> tuple[str, str]:
        resume = "Run the same command again to resume it."
        if status is None:
            if is_held(self._directory):
                return "running", "A driver holds the run, and has not said what it is doing."
            if len(self._results.evaluations) >= self._results.planned:
                return "finished", "The search has ended."
            return "stopped", f"The run is unfinished, and no driver holds it. {resume}"
        if status.stage == "interrupted":
            return "stopped", f"It was interrupted. {resume}"
        if status.stage == "failed":
            return "failed", f"It ended with an error: {status.error}"
        silence = time.time() - status.time
        if abs(silence) > _SILENCE and time.monotonic() - self._changed > _SILENCE:
            if is_held(self._directory):
                return (
                    "stalled",
                    f"Its driver is alive, but has been silent for {format_duration(abs(silence))}. Is it suspended?",
                )
            return "killed", f"Its driver vanished {format_duration(abs(silence))} ago while {status.stage}. {resume}"
        if status.quiet > max(_PATIENCE, _TIMES_THE_LONGEST * status.longest):
            return (
                "stalled",
                f"No result has come for {format_duration(status.quiet)}: a trial may hang, or workers be lacking.",
            )
        return "running", "It is writing its report." if status.stage == "searched" else f"It is {status.stage}."

    def _read_if_due(self) -> None:
        began = time.monotonic()
        paths = [
            self._directory / files.MANIFEST,
            *files.parts(self._directory),
            *self._directory.glob("*.parquet"),
            *self._directory.glob(files.DECISION),
        ]
        stamp = [(path, path.stat().st_mtime_ns) for path in paths]
        is_same_run = self._stamp and stamp[0] == self._stamp[0]
        if stamp == self._stamp or (is_same_run and began < self._next_read and read_status(self._directory)):
            return
        results = self._results = Results.read(self._directory)
        names, coverage = Names(results), results.coverage()
        sections = Gallery(results, coverage, names).sections()
        plots = [*sections["frontier"], *sections["coverage"]]
        has_ended = len(results.evaluations) >= results.planned and not (
            is_held(self._directory) and not is_validated(results)
        )
        decision = decision_of(results) if has_ended else None
        body = template("watched.html").render(
            card=decision and card(decision, results, names),
            plots=[web.panel(plot) for plot in plots],
            failures=_failures(results),
            caveats=findings.coverage_caveats(results, names.title) if plots else [],
        )
        self._drawn: dict[str, Any] = {"body": body, "figures": {plot.name: web.figure(plot) for plot in plots}}
        self._drawn["decision"] = plain(decision)
        self._stamp, self._version = stamp, self._version + 1
        self._next_read = time.monotonic() + _IDLE_FOR_EACH_BUSY * (time.monotonic() - began)


def _without_a_run(state: str, sentence: str) -> dict[str, Any]:
    """Make a view that shows only a sentence, and clears whatever the page showed before."""
    return {"name": "", "state": state, "sentence": sentence, "tiles": {}, "version": "", "body": "", "figures": {}}


def _failures(results: Results) -> list[list[str]]:
    """Count the failed trials by kind of error, with the first of each kind as its example.

    Where there are too many kinds to list, the rarer ones are counted by the type of their exception.
    """
    failed = results.evaluations[results.evaluations["status"] == "failed"]
    errors = failed[run_column("error", results.metrics)].astype(str)
    kinds = errors.map(kind_of_error)
    is_listed = kinds.isin(
        kinds.value_counts(sort=False).sort_values(ascending=False, kind="stable").index[:_MOST_ERRORS]
    )
    types = errors.str.removeprefix(CRASHED).str.extract(r"^\W*(\w+):", expand=False).fillna("Errors")
    rows = [["Kind of error", "Trials", "For example"]]
    for labels in (kinds[is_listed], types[~is_listed] + " with other messages"):
        for label, own in sorted(failed.groupby(labels, sort=False), key=lambda kind: -len(kind[1])):
            first, error = own.iloc[0], errors[own.index[0]]
            trial = f"{first['search']}, seed {first['seed']}, trial {first['trial']}"
            rows.append([str(label), f"{len(own):,}", trial if error == label else f"{error} ({trial})"])
    return rows


_HOSTS = ("127.0.0.1", "localhost")  # a page from elsewhere that has its name resolve to us still sends that name


def watch_server(directory: Path, port: int) -> tuple[ThreadingHTTPServer, str]:
    """Make a server for the live view, and return it with its address.

    Every user of a machine can reach its loopback, so the address holds a random token, which every request must
    repeat. The token is kept in memory alone.
    """
    if directory.is_file():
        raise InputError(f"{directory} is a file; give the directory that `schedfront run` writes, its --out")
    watcher, turn, token = Watcher(directory), threading.Lock(), secrets.token_urlsafe(32)

    def view(known: str) -> dict[str, Any]:
        with turn:
            try:
                return watcher.view(int(known) if known.isdecimal() else None)
            except (InputError, OSError) as error:
                return _without_a_run("unreadable", str(error))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            path, _, query = self.path.partition("?")
            given, slash, route = path.removeprefix("/").partition("/")
            has_token = secrets.compare_digest(given.encode(), token.encode())
            if not (has_token and slash) or self.headers.get("Host", "").partition(":")[0] not in _HOSTS:
                self.send_error(HTTPStatus.FORBIDDEN, explain="Open the whole address that schedfront watch printed")
            elif route == "":
                self._send("text/html", template("watch.html").render(plotly=plotly_script()))
            elif route == "view":
                self._send("application/json", json.dumps(plain(view(query))))
            elif route == "report" and watcher.report.exists():
                self._send("text/html", watcher.report.read_text("utf-8"))
            else:
                self.send_error(HTTPStatus.NOT_FOUND)

        def _send(self, kind: str, text: str) -> None:
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", f"{kind}; charset=utf-8")
            self.send_header("Cache-Control", "no-store")
            self.send_header("Referrer-Policy", "no-referrer")
            with suppress(ConnectionError):
                self.end_headers()
                self.wfile.write(text.encode())

        def log_message(self, format: str, *arguments: Any) -> None:
            """Log nothing, since the page makes a request every second."""

    try:
        server = ThreadingHTTPServer((_HOSTS[0], port), Handler)
    except (OSError, OverflowError) as error:
        raise InputError(f"--port {port}: cannot listen there ({error}); choose another, or 0 for any") from None
    return server, f"http://{_HOSTS[0]}:{server.server_port}/{token}/"
