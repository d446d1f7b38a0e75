"""From a folder of Slurm's own output to a workload that brings its site."""
