"""The options that say how a log is to be read."""

from typing import Annotated, Literal
from zoneinfo import available_timezones

from pydantic import AfterValidator

from simcore.inputs.errors import InputError, shown
from simcore.inputs.models import Count, Model

Unit = Literal["nodes", "cpus", "gpus"]
Format = Literal[
    "table", "csv", "tsv", "parquet", "pcs", "helios", "acme", "swf", "sacct", "json", "jobcomp", "pbs", "sge", "lsf"
]


def _known_zone(name: str) -> str:
    zones = {zone.lower(): zone for zone in sorted(available_timezones())}
    if name.lower() not in zones:
        raise InputError(f"{shown(name)} is not a time zone; give its name, such as Europe/Berlin or UTC")
    return zones[name.lower()]


class ReadOptions(Model):
    """The options for reading a log."""

    limit: Count | None = None
    """Keep only this many of the earliest jobs."""
    format: Format | None = None
    """The log's format, if it is not recognised from the content."""
    columns: dict[str, str] | None = None
    """Maps schedfront's column names to the log's headers, as in `{submit: submit_time}`."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for a table in which a number such as `1,500` is ambiguous."""
    unit: Unit | None = None
    """What a job's size counts in an accounting log, or in a Helios, Acme or Supercloud trace."""
    partition: str | None = None
    """Keep only the jobs of this partition, which is the log's `queue` column."""
    timezone: Annotated[str, AfterValidator(_known_zone)] | None = None
    """The time zone of times that state none, such as `Europe/Berlin`."""
    cluster_name: str | None = None
    """Keep only this cluster's jobs, from an export that holds several clusters."""
