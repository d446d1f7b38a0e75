"""From a configuration and its jobs to the arrays that the kernel takes."""
