"""A picked policy in the form that a site's scheduler reads."""

from collections.abc import Mapping
from typing import Any

from simcore.batch.slurm_conf import SlurmConf
from simcore.batch.slurm_export import write_slurm_conf


def as_slurm_conf(policy: Mapping[str, Any], manifest: Mapping[str, Any]) -> str:
    """Lines are marked where they change the site's own settings, if the run was given those."""
    current = manifest.get("current")
    return write_slurm_conf(dict(policy), SlurmConf(**current) if current else None)
