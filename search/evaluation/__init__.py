"""From a policy to metrics."""
