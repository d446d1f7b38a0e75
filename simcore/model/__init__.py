"""What a family of schedulers is, their registry, and a workload on a cluster."""
