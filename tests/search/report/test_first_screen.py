"""What a reader who is new to schedfront sees first, in a real browser."""

import re

import pytest

import search
from tests.search.report.test_verdicts import as_log, decide
from tests.support import ROOT

JARGON = re.compile(r"\b(replay\w*|frontier|knee|held-out|shakes?|candidate|point)\b|against current", re.IGNORECASE)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    smaller = {"workload.limit": 4000, "budget": 16, "constraints": []}
    return search.run(ROOT / "examples/site.yaml", tmp_path_factory.mktemp("site"), overrides=smaller, progress=False)


def boxes(page):
    return {
        box.locator("h3").text_content(): box.inner_text() for box in page.locator("#decision .answers > div").all()
    }


def test_a_sites_first_screen_gives_the_change_gain_cost_and_trust_in_plain_words(visit, site):
    page = visit(site)
    text, found = page.inner_text("#decision"), boxes(page)
    assert re.match(r"Change the settings: jobs would wait \d+% less on average\n", text)
    assert list(found) == ["The change", "How sure this is", "The gain", "The cost"] and not JARGON.search(text)
    assert re.search(r"Change \w+ from \w+ to \w+ \(", found["The change"]) and "Hit hardest are" in found["The cost"]
    assert len(re.findall(r"between .*? and ", text)) == 1  # one interval, which nothing else contradicts
    before, after = page.inner_text("#decision [data-metric='wait.avg'] .values span").split(" → ")
    assert page.locator("#points :is(tbody, tfoot) tr:first-child td:nth-child(2)").all_text_contents() == [
        after,
        before,
    ]
    assert text.count(before) == 1 and page.locator("#decision").bounding_box()["height"] < 800
    assert page.evaluate("[frontier, document.getElementById('held-out')].map(plot => plot.data.at(-1).x.length)") == [
        1,
        1,
    ]


def test_the_first_screen_reads_the_same_with_scripts_off(visit, browser, site):
    with browser.new_context(java_script_enabled=False, viewport={"width": 1280, "height": 900}) as context:
        page, scripted = context.new_page(), visit(site)
        page.goto((site.path / "report.html").as_uri())
        for part in ("header", "#decision", "#points"):
            assert page.inner_text(part).split() == scripted.inner_text(part).split()
        assert page.locator(".plot:visible, input:visible, #departure:visible").count() == 0
        assert "need scripts" in page.inner_text("#choosing") and "need scripts" not in scripted.inner_text("#choosing")


def test_change_nothing_says_why_better_points_do_not_count_and_what_to_do(visit, tmp_path):
    """Only the earlier jobs ever wait, so the search finds gains that the later jobs do not show."""
    log = as_log(tmp_path, lambda jobs: jobs.assign(submit=jobs["submit"].where(jobs.index < 300, 1e6 * jobs.index)))
    page = visit(decide(tmp_path, workload=log)[0])
    text = page.inner_text("#decision .verdict")
    assert re.search(r"On the earlier jobs, the best change made the mean slowdown \d+% lower. But on the later", text)
    assert "some look good by luck alone" in text and "Next: Keep the baseline “easy”" in text
    assert page.locator("#choosing figure h3").all_text_contents() == [
        "The last 180 jobs, which the search never saw",
        "The first 420 jobs, on which the search tuned",
    ]


@pytest.mark.slow
def test_every_cost_is_shown_with_the_largest_first(visit, tmp_path):
    costs = {"small": 1.1, "medium": 1.5, "largest": 6.4, "large": 2, "tiny": 1.01}

    def model(values):
        return {"loss": 2 - values["x"]} | {name: 100 * times ** values["x"] for name, times in costs.items()}

    experiment = {"evaluator": model, "parameters": {"x": {"low": 0, "high": 1}}, "objectives": ["loss", *costs]}
    run = search.run(experiment | {"baselines": {"today": {"x": 0}}, "budget": 16}, tmp_path, progress=False)
    page = visit(run)
    page.click("button:text('Best loss')")
    shown = page.locator("#decision div:has(> h3:text('The cost')) .figure")
    assert [one.get_attribute("data-metric") for one in shown.all()] == sorted(costs, key=costs.get, reverse=True)
    assert ", but largest would be " in page.inner_text("#decision h2")
    assert "In return, largest would be " in page.inner_text("#decision .verdict")
