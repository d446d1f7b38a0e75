"""Rigid jobs on a Slurm site's real nodes, under its own configuration."""
