"""Elastic GPU jobs under WFQ and its baselines, after Faisal et al. (PCS, OSDI 2024)."""

from simcore.gpu.settings import Afs, FairShare, Fifo, GpuCluster, Srsf, Themis, Wfq

__all__ = ["Afs", "FairShare", "Fifo", "GpuCluster", "Srsf", "Themis", "Wfq"]
