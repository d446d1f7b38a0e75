"""Running the commands of the quick start and the guides. `make guides` rewrites their output and pictures."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
from contextlib import ExitStack
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.search.execution.cluster import wait_until
from tests.support import ROOT, isolated

DOCS = ROOT / "docs"
GUIDES = ["quickstart.md", *sorted(f"guides/{path.name}" for path in (DOCS / "guides").glob("*.md"))]
BLOCK = re.compile(r"(?<=```console\n).*?(?=```)", re.DOTALL)
COMMAND = re.compile(r"^\$ (.*)\n", re.MULTILINE)
# Each picture's source in a guide's working folder, and for a report, the first and last parts that it shows.
PICTURES = {
    "demo.png": ("runs/quickstart/report.html", ["#choosing .panels", "#frontier"]),
    "report.png": ("runs/quickstart/report.html", ["header", "#choosing .panels"]),
    "slurm.png": ("runs/site/report.html", ["header", "#decision"]),
    "kueue.png": ("runs/kueue/report.html", ["header", "#decision"]),
    "ray.png": ("runs/gpus/report.html", ["header", "#decision"]),
    "frontier.png": ("figures/frontier.png", None),
}


def _wrapped(line):
    """Wrap a long sentence, as a terminal would. The rows of tables stay whole."""
    is_in_a_table = "   " in line or "─" in line
    return line if is_in_a_table else textwrap.fill(line, 110, subsequent_indent="  ", break_on_hyphens=False)


def follow(text, folder):
    """Run the commands of a page's `console` blocks in a shell, and return the page with what they printed."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": folder, "env": os.environ | {"PATH": path}, "text": True}

    def printed(command):
        if command.endswith("&"):  # a scheduler, which starts Ray
            server = servers.enter_context(subprocess.Popen(isolated("sh", "-c", f"exec {command[:-1]}"), **options))
            servers.callback(server.terminate)
            wait_until((folder / "state/controller.socket").exists)
            return ""
        done = subprocess.run(["sh", "-c", command], capture_output=True, **options)
        assert done.returncode == 0 and "Traceback" not in done.stderr, (command, done.stderr)
        lines = [line.rstrip() for line in done.stdout.splitlines()]
        return "".join(f"{line}\n" for line in (map(_wrapped, lines) if command.startswith("schedfront") else lines))

    with ExitStack() as servers:
        return BLOCK.sub(lambda block: "".join(f"$ {one}\n{printed(one)}" for one in COMMAND.findall(block[0])), text)


def take_pictures(folder):
    for name, (source, parts) in PICTURES.items():
        if not (folder / source).exists():
            continue
        if parts is None:
            shutil.copy(folder / source, DOCS / "pictures" / name)
            continue
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1120, "height": 1600})
            page.goto((folder / source).as_uri())
            page.wait_for_selector("#frontier .trace")
            first, last = (page.locator(part).first.bounding_box() for part in parts)
            clip = {"x": 0, "y": first["y"] - 8, "width": 1120, "height": last["y"] + last["height"] - first["y"] + 8}
            page.screenshot(path=DOCS / "pictures" / name, clip=clip)


if __name__ == "__main__":
    for guide in sys.argv[1:] or GUIDES:
        with tempfile.TemporaryDirectory() as scratch:
            (DOCS / guide).write_text(follow((DOCS / guide).read_text(), Path(scratch)))
            take_pictures(Path(scratch))
