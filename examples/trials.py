"""A search over learning rates, as trials for the live scheduler. Sleeping stands in for training.

schedfront submit state/ --size 8s --trials 4 -- python trials.py
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

EPOCHS = 20
rate = 10 ** -(1 + int(os.environ["SCHEDFRONT_TRIAL"]))
checkpoint = Path(os.environ["SCHEDFRONT_JOB_DIR"], "model.json")  # each trial has a folder of its own
signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # every epoch is saved, so there is nothing more to do

model = json.loads(checkpoint.read_text()) if checkpoint.exists() else {"epoch": 0, "loss": 1.0}
while model["epoch"] < EPOCHS:
    time.sleep(0.1)
    model = {"epoch": model["epoch"] + 1, "loss": model["loss"] * (1 - rate)}
    checkpoint.with_suffix(".new").write_text(json.dumps(model))
    checkpoint.with_suffix(".new").replace(checkpoint)
print(f"rate {rate:g}: loss {model['loss']:.3f}")
