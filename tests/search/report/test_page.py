"""The report in headless Chromium, with every request but the file itself refused."""

import json
import shutil

import pytest
import yaml
from playwright.sync_api import sync_playwright

import search
from tests.search.made_up import OBJECTIVES, made_up_run
from tests.support import run_on_threads

HOSTILE = '<script>window.hacked=1</script><a href="//x">%{y}$a$'
PINNED = {"T": 1, "W": 1, "min_efficiency": 0, "relax_step": 1}
RUNS = {
    "one objective": {"objectives": OBJECTIVES[:1]},
    "two": {"validation": {"holdout": 0.3, "loads": [0.8]}},
    "three": {"objectives": OBJECTIVES[:3]},
    "four": {"objectives": OBJECTIVES, "validation": {"holdout": 0.3}},
    "one point": {"searches": {"s": {"space": "wfq-heuristic", "params": PINNED}}},
    "nothing feasible": {"constraints": ["jct.avg <= 1"], "validation": {"holdout": 0.3}},
}


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def visit(browser):
    context, faults = browser.new_context(offline=True), []

    def visit(run, width=1280):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        page.on("pageerror", faults.append)
        page.on("console", lambda message: faults.append(message.text) if message.type == "error" else None)
        page.on("request", lambda request: None if request.url.startswith("file:") else faults.append(request.url))
        page.goto((run.path / "report.html").as_uri())
        page.wait_for_function("[...document.querySelectorAll('.plot')].every(plot => plot.querySelector('.trace'))")
        return page

    yield visit
    context.close()
    assert faults == []


@pytest.mark.parametrize("case", RUNS)
def test_every_plot_renders_and_fits_a_phone(visit, tmp_path, case):
    page = visit(run_on_threads(tmp_path, **RUNS[case]), width=390)
    assert page.locator("#frontier .trace").count()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    if len(names := RUNS[case].get("objectives", ())) > 2:
        ticks = page.locator("#frontier .xtick text").all()
        assert [tick.text_content() for tick in ticks if tick.is_visible()] == names
    expected = {
        "one point": "The frontier is one point",
        "nothing feasible": "None of the 48 evaluations met",
        "two": "never saw",
    }
    assert expected.get(case, "Against fifo") in page.inner_text("body")


def test_choosing_a_frontier_point_shows_its_policy(visit, tmp_path):
    run = run_on_threads(tmp_path)
    page, policies = visit(run), run.frontier()["policy"].map(json.loads)
    for row in (0, len(policies) - 1):
        page.locator("#frontier .trace").nth(1).locator(".point").nth(row).click(force=True)
        page.wait_for_function(f"document.getElementById('chooser').value == {row}", timeout=5000)
        assert yaml.safe_load(page.inner_text("#chosen pre")) == policies[row]
        page.wait_for_timeout(400)  # or the next would be a double click
    page.select_option("#chooser", "1")
    assert yaml.safe_load(page.inner_text("#chosen pre")) == policies[1]


def test_hostile_names_stay_text(visit, tmp_path):
    run = run_on_threads(tmp_path / "run", name=HOSTILE, baselines={HOSTILE[28:]: "fifo"}, searches={HOSTILE: {}})
    page = visit(run)
    assert page.inner_text("h1") == HOSTILE
    assert page.evaluate("window.hacked") is None
    assert page.locator("a[href], a[*|href]").count() == 0
    assert HOSTILE[28:] in page.locator("#frontier .annotation-text").all_text_contents()
    run.report(figures=tmp_path / "figures")
    assert (tmp_path / "figures/frontier.pdf").read_bytes().startswith(b"%PDF")
    assert (tmp_path / "figures/coverage.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
@pytest.mark.parametrize("objectives", [2, 4])
def test_100000_evaluations_stay_under_15_mb(visit, tmp_path, objectives):
    made_up_run(tmp_path, budget=20_000, seeds=5, objectives=objectives)
    run = search.open_run(tmp_path)
    assert run.report().stat().st_size < 15e6
    assert "even sample" in visit(run).inner_text("body")
