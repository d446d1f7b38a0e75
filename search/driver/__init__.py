"""The search loop, the events that it tells of, and whether a stored run may be continued."""
