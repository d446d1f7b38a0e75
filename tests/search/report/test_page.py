"""The report in a real browser."""

import json

import pandas as pd
import pytest
import yaml

import search
from tests.search.made_up import OBJECTIVES, made_up_run
from tests.support import run_on_threads, schedfront

HOSTILE = '<script>window.hacked=1</script><a href="//x">%{y}$a$'
SIX = [*OBJECTIVES, "jct.p99", "unfairness.avg"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    workload = {"synthetic": {"kind": "training", "jobs": 1000, "load": 2}}
    keys = {"workload": workload, "validation": {"holdout": 0.3, "loads": [0.8]}, "metrics": ["jct.max"]}
    return run_on_threads(tmp_path_factory.mktemp("run"), **keys)


def picked(run, *options):
    return json.loads(schedfront("pick", run.path, "--json", *options).out)


def policy_shown(page):
    return yaml.safe_load(page.inner_text("#details pre >> nth=0"))


def drawn(page):
    """The points of the frontier plot that can be chosen, and those marked as chosen."""
    return page.evaluate("frontier.data.filter(t => t.customdata).map(t => [...new Set(t.customdata)].length)")


def listed(page):
    """The rows that the table shows, each as its label and its cells."""
    return page.locator("#points tbody tr:visible").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent.trim()))"
    )


def number(cell):
    return cell.split()[0].rstrip("%")


def seconds(text):
    return float(number(text).replace(",", "")) * {"s": 1, "min": 60, "h": 3600, "d": 86400}[text.split()[1]]


def chosen(page):
    return page.inner_text("#points tr:has(:checked) td").strip()


def assert_shows(page, point):
    """The first screen has the words and figures of `--json`.

    It marks as untested any point that `pick` had to test.
    """
    decision, text = point["decision"], page.inner_text("#decision")
    assert policy_shown(page) == point["policy"]
    if page.locator("#departure:visible").count():
        assert page.get_attribute("#decision .verdict", "data-verdict") == "untested" and "Untested" in text
        return
    assert all(line in text for line in (decision["headline"], decision["action"], *decision["trust"]))
    for figure in decision["figures"]:
        if figure["direction"]:
            own = page.inner_text(f"#decision [data-metric='{figure['metric']}']")
            assert figure["shown"] in own and figure["change"] in own


def test_a_limit_that_excludes_nothing_leaves_the_advice(visit, run):
    page = visit(run)
    rows = listed(page)
    assert drawn(page) == [len(rows), 1] and len({tuple(row[1:]) for row in rows}) == len(rows) > 5
    page.fill("[name='jct.max']", "1,000 days")
    assert (listed(page), chosen(page), page.is_hidden("#departure")) == (rows, "Recommended", True)
    assert_shows(page, picked(run, "--recommended"))


def test_the_first_screen_agrees_with_a_limit_which_survives_in_the_address(visit, run):
    page = visit(run, 390)
    rows = listed(page)
    limit = seconds(min((row[1] for row in rows), key=seconds)) * 1.01
    assert seconds(rows[0][1]) > limit
    page.fill("[name='jct.avg']", f"{limit / 60} min")
    for one in (page, visit(run, address="#" + page.url.partition("#")[2])):
        assert seconds(one.inner_text("#decision [data-metric='jct.avg'] .values span").split(" → ")[1]) <= limit
        assert "rule out “Recommended”" in one.inner_text("#departure")
        assert 0 < len(listed(one)) == drawn(one)[0] < len(rows)
    page.fill("[name='jct.avg']", "0")
    assert ("Those shown here break them too" in page.inner_text("#departure"), drawn(page)[0]) == (True, 0)
    page.click("text=Clear the limits")
    page.wait_for_function("!location.hash")
    assert (listed(page), chosen(page)) == (rows, "Recommended")


def test_a_choice_outlasts_typing_and_a_row_meets_the_values_that_it_shows(visit, run):
    page = visit(run)
    rows, fields = listed(page), page.locator("#limits input").all()
    page.locator("#points tbody tr:visible input").nth(2).check()
    fields[2].press_sequentially("0" + number(rows[2][3]))  # the first key rules out every row
    assert chosen(page) == rows[2][0]
    for row in rows[:: len(rows) // 4]:
        for field, cell in zip(fields, row[1:], strict=True):
            field.fill(cell)
        assert row in listed(page)
    page.click("text=Clear the limits")
    page.click("#no-worse")
    baseline = page.locator("#points tfoot tr").first.locator("td").all_text_contents()
    assert [field.input_value() for field in fields] == [number(baseline[1]), number(baseline[2]), ""]
    fields[2].fill("soon")
    assert "“soon” is ignored" in page.inner_text("#left")


def test_a_download_has_the_rows_that_are_shown(visit, run):
    page = visit(run)
    page.fill("[name='jct.avg']", sorted((row[1] for row in listed(page)), key=seconds)[4])
    rows = listed(page)
    saved = {}
    for name in ("points", "held-out", "coverage"):
        with page.expect_download() as download:
            page.click(f"[data-download={name}]")
        saved[name] = pd.read_csv(download.value.path())
    assert list(saved["points"]["row"]) == [row[0] for row in rows] and len(rows) < len(run.frontier())
    assert list(saved["points"]["jct.avg"]) == pytest.approx([seconds(row[1]) for row in rows], rel=0.005)
    assert saved["held-out"]["series"].eq("best trade-offs").sum() == len(rows) and len(saved["coverage"])


def test_no_table_is_cut_on_a_phone(visit, run):
    page = visit(run, 390)
    edges = page.locator("td:visible").evaluate_all("cells => cells.map(cell => cell.getBoundingClientRect().right)")
    assert len(edges) > 100 and max(edges) <= 390 >= page.evaluate("document.documentElement.scrollWidth")
    label = page.locator("#points tbody td").nth(1).evaluate("cell => getComputedStyle(cell, '::before').content")
    assert label == '"Mean completion time"'


@pytest.mark.slow
def test_choosing_by_keyboard_sorting_and_copying(visit, run):
    page = visit(run)
    page.press("#points th:nth-child(2) button", "Enter")
    rows = listed(page)
    assert rows == sorted(rows, key=lambda row: seconds(row[1]))
    page.locator("#points tr:visible input").first.press("Space")
    assert chosen(page) == rows[0][0]
    page.keyboard.press("ArrowDown")
    assert chosen(page) == rows[1][0]
    assert page.locator("#details table.groups tr").count() > 2
    page.press("#details .copy >> nth=1", "Enter")
    page.wait_for_selector("text=Copied")
    *_, flag, name = page.evaluate("navigator.clipboard.readText()").split()
    assert_shows(page, picked(run, flag, name))


@pytest.mark.slow
def test_clicking_a_point(visit, run):
    page, frontier = visit(run), run.frontier()
    dots = page.locator("#frontier .trace").nth(1).locator(".point").all()
    min(dots, key=lambda dot: dot.bounding_box()["x"]).click(force=True)
    page.wait_for_selector("#departure:visible")
    shown = frontier[frontier["policy"].map(json.loads) == policy_shown(page)]
    assert shown["jct.avg"].item() < 1.02 * frontier["jct.avg"].min()


@pytest.mark.slow
@pytest.mark.parametrize("objectives", [SIX[:1], SIX], ids=len)
def test_one_objective_or_six_fit_a_phone_and_paper(visit, tmp_path, objectives):
    page = visit(run_on_threads(tmp_path, objectives=objectives), width=390)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    labels = [label.bounding_box() for label in page.locator("#frontier .annotation").all()]
    assert len(labels) == (1 if len(objectives) == 1 else 12)
    assert all(0 <= box["x"] <= 390 - box["width"] for box in labels)
    assert not any(word in page.inner_text("#decision") + page.inner_text("#choosing") for word in ("knee", *SIX))
    page.set_viewport_size({"width": 1280, "height": 900})
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("#points tfoot tr").first.evaluate("row => getComputedStyle(row).position") == "static"
    assert (
        page.evaluate("Math.max(...[...document.querySelectorAll('table, .main-svg')].map(e => e.clientWidth))") <= 680
    )


def test_with_nothing_feasible_there_is_nothing_to_choose(visit, tmp_path):
    page = visit(run_on_threads(tmp_path, constraints=["jct.avg <= 1"], validation={"holdout": 0.3}))
    assert "broke a limit. Your limits are: mean completion time at most 1" in page.inner_text("#decision")
    assert page.locator("#points input, #details pre").count() == 0


def test_hostile_names_stay_text(visit, tmp_path):
    run = run_on_threads(tmp_path / "run", name=HOSTILE, baselines={HOSTILE[28:]: "fifo"}, searches={HOSTILE: {}})
    page = visit(run)
    assert page.inner_text("h1") == HOSTILE
    assert page.evaluate("window.hacked") is None
    assert page.locator("a[href], a[*|href]").count() == 0
    assert HOSTILE[28:] in page.locator("#frontier .annotation-text").all_text_contents()
    page.locator("#points tr:visible input").last.check()
    assert HOSTILE in page.inner_text("#details") and page.evaluate("window.hacked") is None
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
