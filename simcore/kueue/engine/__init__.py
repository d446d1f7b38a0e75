"""The compiled model of Kueue's scheduler. docs/methods/kueue.md gives its rules in words."""

RAW_INDICES = True  # see `simcore/kernel/jit.py`
