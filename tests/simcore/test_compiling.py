"""What is compiled, and when."""

import json
import os
import subprocess
import sys

SCRIPT = """
import json, sys
from numba.core import event
import simcore
workload = simcore.build_workload({"synthetic": "gpu", "limit": 20}, {"gpus": 4})
with event.install_recorder("numba:compile") as recorder:
    simcore.simulate(workload, {"gpus": 4}, "srsf")
functions = [entry.data["dispatcher"].py_func for _, entry in recorder.buffer]
print(json.dumps(sorted({f"{function.__module__}.{function.__name__}" for function in functions})))
"""


def test_the_first_replay_compiles_only_its_policy_and_the_second_nothing(tmp_path):
    environment = os.environ | {"SCHEDFRONT_CACHE": str(tmp_path)}
    first, second = (
        json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment)) for _ in range(2)
    )
    assert "simcore.gpu.allocators._srsf" in first
    assert [name for name in first if any(other in name for other in ("wfq", "themis", "afs", "batch"))] == []
    assert second == []
