"""The kernel: Slurm's two schedulers, node by node."""
