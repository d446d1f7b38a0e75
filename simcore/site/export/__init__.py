"""A site's policy as a patch, and the difference of two configurations as a policy."""
