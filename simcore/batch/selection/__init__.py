"""The policies that choose a subset of the window: BBSched and its rivals."""
