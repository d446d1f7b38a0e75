"""A module for each format of log. `log.py` chooses among them."""
