"""Whole GPUs on nodes, with leases: what the live scheduler does, and the simulation of it, in one kernel."""
