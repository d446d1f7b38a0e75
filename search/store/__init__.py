"""The run directory, and nothing but reading and writing it."""
