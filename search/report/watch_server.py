"""Serving the live view, on loopback alone."""

import json
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from search.plain import plain
from search.report.templating import plotly_script, template
from search.report.watching import Watcher
from simcore.inputs.errors import InputError

_HOSTS = ("127.0.0.1", "localhost")  # a page from elsewhere that has its name resolve to us still sends that name


def watch_server(directory: Path, port: int) -> ThreadingHTTPServer:
    watcher, turn = Watcher(directory), threading.Lock()

    def view(known: str) -> dict[str, Any]:
        with turn:
            try:
                return watcher.view(int(known) if known.isdecimal() else None)
            except (InputError, OSError) as error:
                return {"state": "unreadable", "sentence": str(error), "tiles": {}}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            path, _, query = self.path.partition("?")
            if self.headers.get("Host", "").partition(":")[0] not in _HOSTS:
                self.send_error(HTTPStatus.FORBIDDEN)
            elif path == "/":
                self._send("text/html", template("watch.html").render(name=watcher.name, plotly=plotly_script()))
            elif path == "/view":
                self._send("application/json", json.dumps(plain(view(query))))
            else:
                self.send_error(HTTPStatus.NOT_FOUND)

        def _send(self, kind: str, text: str) -> None:
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", f"{kind}; charset=utf-8")
            self.send_header("Cache-Control", "no-store")
            with suppress(ConnectionError):
                self.end_headers()
                self.wfile.write(text.encode())

        def log_message(self, format: str, *arguments: Any) -> None:
            """A request each second is no news."""

    try:
        return ThreadingHTTPServer((_HOSTS[0], port), Handler)
    except (OSError, OverflowError) as error:
        raise InputError(f"--port {port}: cannot listen there ({error}); choose another, or 0 for any") from None
