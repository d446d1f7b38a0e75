"""Weighted fair queueing, with a prediction for every job."""

RAW_INDICES = True  # see `simcore/kernel/jit.py`
