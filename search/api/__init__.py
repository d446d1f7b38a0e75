"""What `search` offers to programs: running, reading a run, and questions that need no search."""
