"""An elastic job for the live scheduler. Sleeping stands in for training.

schedfront submit state/ --size 60s --max-gpus 4 -- python elastic.py 60
"""

import os
import signal
import sys
import threading
import time
from pathlib import Path

steps, step_seconds = round(float(sys.argv[1]) * 10), 0.1 / int(os.environ["SCHEDFRONT_GPUS"])
checkpoint = Path(os.environ["SCHEDFRONT_JOB_DIR"], "step")
asked_to_stop = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: asked_to_stop.set())


def save(step: int) -> None:
    """Whole or not at all, since a node may die at any moment."""
    checkpoint.with_suffix(".new").write_text(str(step))
    checkpoint.with_suffix(".new").replace(checkpoint)


step = int(checkpoint.read_text()) if checkpoint.exists() else 0
print(f"from step {step} of {steps}, on GPUs {os.environ['CUDA_VISIBLE_DEVICES']}", flush=True)
while step < steps and not asked_to_stop.is_set():
    time.sleep(step_seconds)
    step += 1
    if step % 50 == 0:
        save(step)
        Path(os.environ["SCHEDFRONT_PROGRESS"]).write_text(str(step / steps))
save(step)
