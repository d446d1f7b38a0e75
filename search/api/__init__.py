"""`run` and `open_run`."""
