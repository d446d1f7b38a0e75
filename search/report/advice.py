"""Advice, and its check after the change, in sentences."""

from collections.abc import Iterator, Mapping
from typing import Any

from search.report import audit
from search.report.differences import changes_in_words, move, percent, shown, span, worst_hit_in_words
from search.report.wording import listed
from search.studies.advice import BACKFILL_COSTS, NOTHING, UNTESTED
from search.studies.intervals import CONFIDENCE
from simcore.inputs.counting import counted
from simcore.inputs.durations import format_duration

DEARER = 1.1  # times the work, for a cost to slurmctld to be worth a sentence


def advised(advice: Mapping[str, Any]) -> list[str]:
    """`advice` has its patch."""
    goal, candidate = advice["goal"], advice.get("candidate")
    if candidate is None:
        return [f"Change nothing. No setting that was tried meets the limits and improves {goal} beyond chance."]
    test, changes = advice["test"], changes_in_words(candidate["changes"])
    found = test["differences"][goal]
    later = f"{counted(test['jobs'], 'later job[s]')} that had no part in choosing it"
    if advice["verdict"] == NOTHING:
        why = {
            "worse": "it does harm there",
            "too few jobs": "they are too few to tell a gain from chance",
        }.get(found["verdict"], f"that is within the noise ({span(found['interval'])})")
        return [
            f"Change nothing. The best small change was {changes}. On {later}, it takes {move(goal, found)}: {why}."
        ]
    if advice["verdict"] == UNTESTED:
        evidence = (
            f"On the jobs that it was tuned on, which flatter it, that takes {move(goal, found)}. "
            "It has not been tested on unseen jobs; `validation: {holdout: 0.3}` would do that."
        )
    else:
        evidence = (
            f"On {later}, that takes {move(goal, found)}, with a {CONFIDENCE:.0%} interval of "
            f"{span(found['interval'])}. Over one more period of that length, expect {span(found['expected'])}."
        )
    return [f"Change {changes}.", evidence, *_costs(test), worst_hit_in_words(advice["who_pays"])]


def _costs(test: Mapping[str, Any]) -> Iterator[str]:
    found = test["differences"]
    worse = [move(name, one) for name, one in found.items() if one["verdict"] == "worse" and name not in BACKFILL_COSTS]
    if worse:
        yield f"The cost is that it takes {listed(worse)}."
    if test["broken"]:
        yield f"On those jobs it breaks {listed(test['broken'])}."
    rate, depth = (found.get(name) for name in BACKFILL_COSTS)
    if rate and depth and any(one["after"] > DEARER * one["before"] for one in (rate, depth)):
        yield (
            f"Backfill costs slurmctld more: it tests {shown(rate, 'after')} jobs an hour in place of "
            f"{shown(rate, 'before')}, and up to {shown(depth, 'after')} in a cycle in place of "
            f"{shown(depth, 'before')}. Watch that sdiag's mean cycle stays under bf_max_time."
        )


def verified(found: Mapping[str, Any]) -> list[str]:
    sentences = [
        f"The change was {changes_in_words(found['changes'])}."
        if found["changes"]
        else "Nothing that the model reads has changed, so there is no gain to measure. Was the change applied?"
    ]
    if found["changes"] and found.get("not_made"):
        sentences.append(f"Advised, and not made: {changes_in_words(found['not_made'])}.")
    sentences += _fit(found)
    if not found["changes"]:
        return sentences
    name, gain = next(iter(found["differences"].items()))
    verdict = {"better": "a real gain", "worse": "a real loss"}.get(gain["verdict"], gain["verdict"])
    sentences.append(
        f"Replayed under both settings, these jobs show {move(name, gain)}, with a {CONFIDENCE:.0%} interval of "
        f"{span(gain['interval'])}: {verdict}{', if the model could be trusted' * (found['fits'] is False)}."
    )
    if found.get("recorded_change") is not None:
        sentences.append(f"The recorded mean wait is {percent(found['recorded_change'])} on the old settings' replay.")
    if (predicted := found.get("predicted")) and predicted["expected"] and gain["change"] is not None:
        low, high = predicted["expected"]
        sentences.append(
            f"The prediction was {percent(predicted['change'])}, and this is "
            f"{'inside' if low <= gain['change'] <= high else 'outside'} its range of {span(predicted['expected'])}."
        )
    return [*sentences, worst_hit_in_words(found["who_pays"])]


def _fit(found: Mapping[str, Any]) -> list[str]:
    if found["fits"] is None:
        return ["The log records no waits, so whether the model fits is not known."]
    row = found["fidelity"][0]
    recorded, replayed = (format_duration(row[which]["avg"]) for which in ("recorded", "replayed"))
    jobs = counted(found["jobs"], "job[s]") + (f" since {found['since']}" if found["since"] else "")
    return [
        f"The model {'still fits' if found['fits'] else 'does not fit'}: the {jobs} waited {recorded} on average, "
        f"and wait {replayed} ± {format_duration(row['deviation'])} in replays.",
        *(audit.verdict(found["audit"]) if found["audit"] else ()),
    ]
