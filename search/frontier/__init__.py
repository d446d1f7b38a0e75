"""Dominance, coverage, constraints and picking: pure functions of tables."""
