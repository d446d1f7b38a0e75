"""The policies that WFQ is compared with."""

RAW_INDICES = True  # see `simcore/kernel/jit.py`
