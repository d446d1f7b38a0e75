"""The live view of a real run, which is suspended, killed, resumed and finished."""

import http.client
import json
import shutil
import subprocess
import threading
import time
from urllib.parse import urlsplit

import psutil
import pytest

import search
from search.report import watching
from search.report.watching import watch_server
from search.store.files import Status, write_status
from tests.search.execution.cluster import kill_tree, stored, wait_until
from tests.support import COMMAND, run_on_threads

MODEL = """
import os, time

def model(values):
    time.sleep(0.05 * os.path.exists("slowly"))
    if values["x"] > 0.8:
        raise ValueError("<b>too far</b>")
    return {"a": values["x"], "b": 1 - values["x"]}
"""
EXPERIMENT = """
evaluator: "model.py:model"
parameters: {x: {low: 0, high: 1}}
objectives: [a, b]
budget: 2000
searches: {random: {sampler: random}}
"""


def get(address, **headers):
    parts = urlsplit(address)
    (link := http.client.HTTPConnection(parts.netloc)).request("GET", parts.path, headers=headers)
    return link.getresponse()


@pytest.fixture
def served():
    servers = []

    def served(directory, port=0):
        server, address = watch_server(directory, port)
        servers.append(server)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return address

    yield served
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.mark.slow
def test_it_says_how_the_run_is(served, visit, tmp_path, monkeypatch):
    monkeypatch.setattr(watching, "_SILENCE", 2.5)
    for name, text in {"model.py": MODEL, "experiment.yaml": EXPERIMENT, "slowly": ""}.items():
        (tmp_path / name).write_text(text)
    command = [*COMMAND, "run", "experiment.yaml", "--out=run", "--workers=2"]
    driver = psutil.Popen(command, cwd=tmp_path)
    try:
        wait_until(lambda: stored(tmp_path / "run") > 40)
        pages = [visit(served(tmp_path / "run"), width) for width in (1280, 390)]
        page = pages[1]
        for each in pages:
            each.wait_for_selector("#frontier .trace")
            each.wait_for_selector("#tiles:has-text('2 of 2')")
        assert "ValueError: <b>too far</b>" in page.inner_text(".failures")
        assert "\n-" not in page.inner_text("#tiles") and page.evaluate("document.documentElement.scrollWidth") <= 390
        pages[0].close()
        driver.suspend()
        page.wait_for_selector("#state:text('Stalled')")
    finally:
        kill_tree(driver)
    page.wait_for_selector("#state:text('Killed')")
    (tmp_path / "slowly").unlink()
    assert psutil.Popen(command, cwd=tmp_path).wait(120) == 0
    page.wait_for_selector("#state:text('Finished')")
    assert "2,000 of 2,000" in page.inner_text("#tiles")
    page.close()


def test_it_only_reads_and_answers_only_to_its_own_name(served, tmp_path):
    run_on_threads(tmp_path)
    write_status(tmp_path, Status(time.time(), "searching", 1, None, 2, 2, quiet=900, longest=1))
    before, address = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}, served(tmp_path)
    assert b'"stalled", "sentence": "No result has come for 15 min' in get(address + "view").read()
    assert address.startswith("http://127.0.0.1:")
    assert (get(address, Host="elsewhere.example").status, get(address + "manifest.json").status) == (403, 404)
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_every_route_needs_the_token_in_the_printed_address(served, tmp_path):
    run_on_threads(tmp_path)
    with subprocess.Popen([*COMMAND, "watch", tmp_path], stdout=subprocess.PIPE, text=True) as watcher:
        try:
            address = watcher.stdout.readline().strip()
            home, token = f"http://{urlsplit(address).netloc}/", urlsplit(address).path.strip("/")
            for wrong in ("", "view", "view/", f"{token[:-1]}/", f"{token}x/view", "%C3%A9/view"):
                assert get(home + wrong).status == 403, wrong
            page = get(address)
            assert (page.status, page.headers["Referrer-Policy"], get(address + "view").status) == (
                200,
                "no-referrer",
                200,
            )
        finally:
            watcher.terminate()
    assert len(token) >= 32 and token not in served(tmp_path)
    assert not any(token.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


@pytest.mark.slow
def test_a_driver_that_vanished(served, visit, tmp_path):
    run_on_threads(tmp_path)
    write_status(tmp_path, Status(time.time() - 2 * 86400, "validating", 48, None, 2, 2, quiet=0, longest=1))
    page = visit(served(tmp_path))
    page.wait_for_selector("#frontier .trace")
    assert (page.inner_text("#state"), "2 d ago while validating" in page.inner_text("#sentence")) == (
        "Killed",
        True,
    )
    page.close()


def failing_run(folder, name="run"):
    """Make a run with three kinds of failure, of which the first has another number in every message."""

    def model(values):
        if values["x"] < 0.6:
            raise ValueError(f"job {values['x'] * 1e6:.0f} took {values['x']:.4f} s")
        if values["x"] < 0.8:
            raise (
                KeyError("no such queue") if values["x"] < 0.7 else OSError(f"{chr(97 + int(values['x'] * 999) % 26)}")
            )
        return {"a": values["x"]}

    experiment = {"name": name, "evaluator": model, "parameters": {"x": {"low": 0, "high": 1}}, "objectives": ["a"]}
    searches = {"random": {"sampler": "random"}}
    return search.run(experiment | {"budget": 200, "searches": searches}, folder, workers=1, progress=False)


@pytest.mark.slow
def test_it_waits_for_a_run_follows_it_to_its_report_and_then_follows_another(served, visit, tmp_path):
    page = visit(served(tmp_path / "run"))
    page.wait_for_selector("#state:text('Waiting')")
    run = run_on_threads(tmp_path / "run", name="first")
    page.wait_for_selector("#report:visible")
    assert run.advice()["decision"]["headline"] in page.inner_text("#decision")
    with page.context.new_page() as report:
        report.goto(page.locator("#report a").evaluate("link => link.href"))
        assert (report.inner_text("h1"), report.locator("#points").count()) == ("first", 1)
    shutil.rmtree(tmp_path / "run")
    failing_run(tmp_path / "run", "second")
    page.wait_for_selector("#tiles:has-text('200 of 200')")
    assert page.inner_text("h1") == "second" and "completion time" not in page.inner_text("body")
    page.close()


@pytest.mark.slow
def test_failures_are_counted_by_kind_and_a_selection_outlasts_a_redraw(served, visit, tmp_path):
    x = failing_run(tmp_path).evaluations()["policy"].map(lambda text: json.loads(text)["x"])
    page = visit(served(tmp_path), 390)
    page.wait_for_selector(".failures")
    rows = [row.locator("td").all_text_contents() for row in page.locator(".failures tbody tr").all()]
    assert rows[0][:2] == ["crashed: ValueError: job # took # s", str((x < 0.6).sum())]
    assert rows[1][:2] == ["crashed: KeyError: 'no such queue'", str(x.between(0.6, 0.7).sum())]
    assert rows[-1][0] == "OSError with other messages" and sum(int(row[1]) for row in rows) == (x < 0.8).sum()
    for selector in (".failures td", "#tiles strong"):
        page.locator(selector).first.select_text()
        selected, version = page.evaluate("[getSelection().toString(), version]")
        (tmp_path / "manifest.json").touch()
        page.wait_for_function(f"version > {version}")
        assert page.evaluate("getSelection().toString()") == selected != ""
    page.close()


@pytest.mark.slow
def test_a_page_lets_go_of_its_run_when_another_watch_takes_its_port(served, visit, tmp_path):
    run_on_threads(tmp_path)
    first, address = watch_server(tmp_path, 0)
    with first:
        threading.Thread(target=first.serve_forever, daemon=True).start()
        page = visit(address, may_lose_server=True)
        page.wait_for_selector("#frontier .trace")
        first.shutdown()
    served(tmp_path / "other", first.server_port)
    page.wait_for_selector("#sentence:has-text('Open the new address')")
    assert page.inner_text("#watched") + page.inner_text("#tiles") + page.inner_text("h1") == ""
