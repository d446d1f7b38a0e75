"""Where evaluations run: threads, or Ray."""
