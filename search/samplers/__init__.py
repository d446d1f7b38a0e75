"""Proposing policies, by ask and tell."""
