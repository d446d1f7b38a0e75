"""From changes in Slurm's own names to a diff of a site's files, and scripts that make and undo them."""
