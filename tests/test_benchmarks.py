import subprocess
import sys

from tests.support import ROOT


def test_every_benchmark_still_imports():
    names = [path.stem for path in (ROOT / "benchmarks").glob("[a-z]*.py") if "def main(" in path.read_text()]
    assert len(names) > 10
    script = "; ".join(f"from benchmarks.{name} import main" for name in names)
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
