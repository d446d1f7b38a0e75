"""What compiled kernels share: how they are compiled and cached, and a heap."""

RAW_INDICES = True  # see `jit.py`
