"""A site's limits, tiers, calendar and fair-share, as kernels look them up."""
