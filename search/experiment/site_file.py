"""The file that `calibrate` writes: a site's `cluster`, its `policy`, and under `workload` how its log was read."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from search.experiment.model import labelled
from search.experiment.yaml_text import inline
from simcore.inputs.errors import InputError

SITE = "site"  # what its policy is called as a baseline

_SIZING = ("unit", "partition")  # a site's sizes mean nothing if its log is read another way
_PREAMBLE = """\
# A model of the site, guessed from the first 70% of its log. These rules reproduce the recorded waits;
# they need not be the real ones. Correct what you know, then use it with `cluster: THIS_FILE`.
"""


class SiteFile(NamedTuple):
    cluster: Any
    policy: Any
    reading: dict[str, Any]

    def reading_with(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The site's reading options, and then those `given`."""
        unit = self.reading.get("unit")
        if unit is not None and given.get("unit", unit) != unit:
            raise InputError(f"the site file counts {unit}, so the unit cannot be {given['unit']}; drop the unit")
        return self.reading | dict(given)

    def named_in(self, baselines: Any) -> Any:
        """An experiment's baselines, with this file's policy wherever they name `site`, or if there are none."""
        if self.policy is None:
            return baselines
        names = labelled([SITE] if baselines is None else baselines)
        if not isinstance(names, Mapping):
            return baselines
        return {label: self.policy if policy == SITE else policy for label, policy in names.items()}


def as_site(data: Any) -> SiteFile:
    """From a site file's content, or from a bare cluster, which has no policy and no reading options."""
    if not (isinstance(data, dict) and "cluster" in data):
        return SiteFile(data, None, {})
    reading = data.get("workload")
    return SiteFile(data["cluster"], data.get("policy"), _sizing(reading) if isinstance(reading, dict) else {})


def dump_site(site: SiteFile) -> str:
    """With a line for each rule, and the long list of downtime last."""
    lines = [f"policy: {inline(site.policy)}"]
    if reading := _sizing(site.reading):
        lines.append(f"workload: {inline(reading)}")
    lines.append("cluster:")
    for key, value in sorted(site.cluster.items(), key=lambda item: item[0] == "downtime"):
        if isinstance(value, list) and value:
            lines += [f"  {key}:", *(f"  - {inline(item)}" for item in value)]
        else:
            lines.append(f"  {key}: {inline(value)}")
    return _PREAMBLE + "\n".join(lines) + "\n"


def _sizing(reading: Mapping[str, Any]) -> dict[str, Any]:
    return {key: reading[key] for key in _SIZING if key in reading}
