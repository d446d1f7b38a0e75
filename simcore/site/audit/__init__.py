"""Asking, at each recorded moment, whether the model would have started what Slurm did."""
