"""What the GPU kernels share."""

RAW_INDICES = True  # see `simcore/kernel/jit.py`
