"""Headless Chromium, in which any error or outside request fails the test."""

import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        )


@pytest.fixture
def visit(browser):
    context, faults = browser.new_context(permissions=["clipboard-read", "clipboard-write"]), []

    def visit(target, width=1280, address="", may_lose_server=False):
        """A run's report, or the live view at an address."""
        home = target if isinstance(target, str) else (target.path / "report.html").as_uri()
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        page.on("pageerror", faults.append)
        page.on(
            "console", lambda said: faults.append(said.text) if said.type == "error" and not may_lose_server else None
        )
        page.on("request", lambda request: None if request.url.startswith(home) else faults.append(request.url))
        page.goto(home + address)
        page.wait_for_function("[...document.querySelectorAll('.plot')].every(plot => plot.querySelector('.trace'))")
        return page

    yield visit
    context.close()
    assert faults == []
