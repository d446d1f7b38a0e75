"""Weighted fair queueing, with a prediction for every job."""
