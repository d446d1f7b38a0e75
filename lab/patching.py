"""Try the scripts of `schedfront pick --out` on a real Slurm."""

import difflib
from pathlib import Path

from lab.cluster import Cluster
from lab.recording import save_text

_QUESTIONS = ("scontrol show config", "scontrol -o show partitions", "sacctmgr -P show qos", "sacctmgr -P show assoc")
_ALWAYS_CHANGING = ("Configuration data as of", "HASH_VAL")


def apply_patch(cluster: Cluster, patch: Path, out: Path) -> None:
    """Apply it, check that the rollback restores all, and apply it again. `patched.diff` has what Slurm then shows."""
    before = _state(cluster)
    cluster.run(["sh", str(patch / "apply.sh"), str(cluster.home)])
    out.mkdir(parents=True, exist_ok=True)
    save_text(cluster, _difference(before, _state(cluster)), out / "patched.diff")
    cluster.run(["sh", str(patch / "rollback.sh"), str(cluster.home)])
    if left := _difference(before, _state(cluster)):
        raise RuntimeError(f"the rollback left:\n{left}")
    cluster.run(["sh", str(patch / "apply.sh"), str(cluster.home)])


def _state(cluster: Cluster) -> list[str]:
    said = "".join(map(cluster.run, _QUESTIONS)) + (cluster.home / "slurm.conf").read_text()
    return [line for line in said.splitlines(keepends=True) if not line.startswith(_ALWAYS_CHANGING)]


def _difference(before: list[str], after: list[str]) -> str:
    return "".join(line for line in difflib.ndiff(before, after) if line[0] in "+-")
