"""A site's audit, in sentences and tables."""

from collections.abc import Mapping
from typing import Any

from simcore.inputs.counting import counted
from simcore.metrics.fidelity import ENOUGH_EXPLAINED

_MOST_FINDINGS = 12


def verdict(audit: Mapping[str, Any]) -> list[str]:
    sentences = [
        f"Put in the recorded state, the model explains {audit['explained']:,} of {audit['starts']:,} starts "
        f"({audit['share']:.1%}): it would have made each within {audit['patience']} s of when Slurm did."
    ]
    if compared := audit["priorities"]["compared"]:
        sentences.append(f"Of {compared:,} priorities that sprio showed, it gives {audit['priorities']['equal']:,}.")
    return sentences


def doubt(audit: Mapping[str, Any] | None) -> str | None:
    if audit is None or audit["share"] >= ENOUGH_EXPLAINED:
        return None
    return (
        f"the model explains only {audit['share']:.1%} of the recorded starts, so it may lack one of the site's "
        "rules; `schedfront audit` says where"
    )


def findings(audit: Mapping[str, Any]) -> list[str]:
    """Those with a likely cause come first."""
    shown, rest = audit["findings"][:_MOST_FINDINGS], audit["findings"][_MOST_FINDINGS:]
    others = counted(sum(one["jobs"] for one in rest), "more job[s] [is|are]")
    more = [f"{others} in {counted(len(rest), 'smaller group[s]')}"] * bool(rest)
    return [f"{text}." for text in (*(one["text"] for one in shown), *more)]


def shares_table(audit: Mapping[str, Any]) -> list[list[str]]:
    """For each way of grouping, the groups with the most starts that are not explained."""
    rows = [["starts of", "starts", "explained"]]
    for by, groups in audit["by"].items():
        worst = sorted(groups.items(), key=lambda item: item[1]["explained"] - item[1]["starts"])[:_MOST_FINDINGS]
        for name, one in worst if len(groups) > 1 else ():
            rows.append([f"{by} {name}", f"{one['starts']:,}", f"{one['explained'] / one['starts']:.1%}"])
    return rows
