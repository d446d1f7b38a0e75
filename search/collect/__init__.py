"""Asking a Slurm for its records.

One shell script does the asking, so that `schedfront collect` and a login node with no Python give the same folder.
"""
