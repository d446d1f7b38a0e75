"""From the unit cube to a policy."""
