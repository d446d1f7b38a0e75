"""What every policy works on: the queue, the running jobs, and what will be free."""
