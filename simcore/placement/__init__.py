"""Independent tasks placed on machines by min-cost flow, after Quincy (SOSP 2009) and Firmament (OSDI 2016)."""

from simcore.placement.settings import Greedy, LoadSpreading, NetworkAware, PlacementCluster, Quincy

__all__ = ["Greedy", "LoadSpreading", "NetworkAware", "PlacementCluster", "Quincy"]
