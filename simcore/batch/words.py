"""Batch policies, told in words."""

from typing import Any

from simcore.batch.settings.policies import Backfilling, Score, Selector
from simcore.inputs.counting import counted
from simcore.inputs.durations import format_duration

_ORDERS = {
    "fcfs": "in order of arrival",
    "sjf": "shortest first, by requested time",
    "saf": "smallest first, by nodes times requested time",
    "wfp": "so that wide, short jobs that have waited long go first",
    "multifactor": "by Slurm's multifactor priority",
    "rule": "by your own priority rule",
}
_STARTS = {
    "fcfs": "start none out of turn",
    "easy": "let later ones start early if that does not delay the first",
    "conservative": "let later ones start early if that delays no other",
    "slurm": "start them as Slurm's schedulers do",
}
_CHOICES = {
    "bbsched": "best balances the nodes and storage in use",
    "weighted": "scores best on a weighted sum of nodes and burst buffer in use",
    "constrained": "uses most of one resource",
    "power_aware": "uses the most nodes within the power cap",
    "bin_packing": "best matches what is free",
}


def _by_score(score: Score) -> str:
    factors = (
        (score.wait, "have waited long", "have just arrived"),
        (score.nodes, "are wide", "are narrow"),
        (score.requested_time, "ask for much time", "ask for little time"),
    )
    strongest = sorted(factors, key=lambda factor: -abs(factor[0]))
    least = abs(strongest[0][0]) / 10
    liked = [more if weight > 0 else less for weight, more, less in strongest if abs(weight) > least]
    return f"favouring those that {', then those that '.join(liked)}" if liked else _ORDERS["fcfs"]


def in_words(policy: Any) -> list[str]:
    order = _by_score(policy.score) if policy.score else _ORDERS[policy.priority]
    if isinstance(policy, Selector):
        sentences = [
            f"Queue jobs {order}; of the first {policy.window}, start the set that {_CHOICES[policy.policy]}.",
            f"A job that was passed over {counted(policy.starvation_limit, 'time[s]')} goes next.",
            f"Later jobs {'may fill' if policy.backfill == 'easy' else 'do not fill'} the gaps.",
        ]
    else:
        sentences = [f"Queue jobs {order}; {_STARTS[policy.policy]}."]
    if policy.score and policy.score.front_after_s is not None:
        sentences.append(f"A job that has waited {format_duration(policy.score.front_after_s)} goes to the front.")
    if isinstance(policy, Backfilling) and policy.backfill_order == "sjf":
        sentences.append("Gaps are offered to the shortest jobs first.")
    if policy.rule and policy.rule.values:
        sentences.append(
            f"The rule has {', '.join(f'{key} {value:.4g}' for key, value in policy.rule.values.items())}."
        )
    if policy.margin != 1:
        sentences.append(f"Each job is taken to draw {policy.margin:.2f} times its estimated power.")
    return sentences
