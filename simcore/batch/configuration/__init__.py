"""Between `slurm.conf` and the `slurm` policy."""
