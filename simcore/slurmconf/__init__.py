"""Slurm's own files and notations."""
