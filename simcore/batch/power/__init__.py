"""Learning what jobs draw."""
