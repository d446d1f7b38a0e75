"""Measures of a replay, classes of jobs, bounds on waits, and replayed against recorded waits."""
