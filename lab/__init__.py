"""Run a real Slurm on scripted workloads, on a fast clock, and record what it did. See docs/lab.md."""
