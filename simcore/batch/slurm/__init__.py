"""The `slurm` policy: a main scheduler and a backfill cycle, each on its own timers."""
