"""Have ordinary users run a script on a live cluster."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab.cluster import Cluster


def run_as_two_users(cluster: Cluster, script: Path, out: Path) -> None:
    """It is given the user's name. What it prints goes to `USER.log`."""
    out.mkdir(parents=True, exist_ok=True)

    def run(user: str) -> None:
        (out / f"{user}.log").write_text(cluster.run(["sh", str(script), user], user))

    with ThreadPoolExecutor() as pool:
        list(pool.map(run, ("u01", "u02")))
