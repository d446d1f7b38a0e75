"""Guessing a site's rules from its log."""
