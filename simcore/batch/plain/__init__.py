"""`fcfs` and `easy` on nothing but nodes, in a kernel that never sorts its queue or scans a deep one."""

RAW_INDICES = True  # see `simcore/kernel/jit.py`
