#!/bin/sh
# The same as the command that schedfront installs; see docs/cluster.md.
exec schedfront-on-slurm "$@"
