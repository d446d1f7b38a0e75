"""The policies that serve the queue in order and fill the gaps."""
