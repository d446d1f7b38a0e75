"""After the search: asks for the replays that validate its frontier, and stores them."""

import json
from functools import partial
from typing import Any

import pyarrow as pa

from search.execution.dispatcher import Dispatcher
from search.execution.evaluator import Result
from search.execution.examiner import Examiner, FidelityCheck
from search.experiment.plan import Plan
from search.frontier.picking import even_sample, notable
from search.store import files
from search.store.snapshot import Snapshot

JITTERS = 5
MOST_POLICIES = 2_000  # of a larger frontier, an even sample is validated


def requests(plan: Plan, snapshot: Snapshot) -> list[tuple[str, str, float]]:
    frontier, validation = snapshot.frontier["policy"], plan.experiment.validation
    picks = [frontier[row] for row in notable(snapshot.frontier, snapshot.objectives).values()]
    baselines = snapshot.baselines.loc[snapshot.baselines["status"] == "ok", "policy"].tolist()
    sample = even_sample(snapshot.frontier, MOST_POLICIES)["policy"]
    few, everyone = (list(dict.fromkeys(policies)) for policies in (picks + baselines, [*picks, *baselines, *sample]))
    wanted = [(policy, "size", 0.0) for policy in few]
    wanted += [
        (policy, "jitter", float(seed))
        for policy in dict.fromkeys(picks[:1] + baselines[:1])
        for seed in range(JITTERS)
    ]
    if validation.holdout is not None:
        wanted += [(policy, "blocks" if policy in few else "holdout", 0.0) for policy in everyone]
    return wanted + [(policy, "load", load) for load in validation.loads for policy in everyone]


def is_examined(plan: Plan, snapshot: Snapshot) -> bool:
    stored = set(zip(snapshot.validation["policy"], snapshot.validation["check"]))
    # A request for blocks always stores a holdout row, even if the replay passes the work limit.
    return all(
        (policy, "holdout" if check == "blocks" else check) in stored for policy, check, _ in requests(plan, snapshot)
    )


def examine(plan: Plan, snapshot: Snapshot, dispatcher: Dispatcher) -> None:
    examiner = Examiner(plan.whole, len(plan.bench.workload), list(plan.metrics), plan.experiment.max_events)
    wanted, results = requests(plan, snapshot), dict[Any, Result]()
    for request in wanted:
        dispatcher.request(
            examiner,
            json.dumps(request),
            partial(results.__setitem__, request),
            alone=request[1] != "holdout" and request[1] != "load",
        )
    if snapshot.main_baseline is not None and "wait" in plan.whole.workload:
        check = FidelityCheck(plan.whole, [], plan.experiment.max_events)
        dispatcher.request(
            check,
            snapshot.baselines.at[snapshot.main_baseline, "policy"],
            partial(results.__setitem__, "fidelity"),
            alone=True,
        )
    dispatcher.drain()
    if "fidelity" in results:
        files.write_json(snapshot.directory / files.FIDELITY, results["fidelity"].values or [])
    schema = files.validation_schema(list(plan.metrics))
    rows = [dict(zip(schema.names, (request[0], *row))) for request in wanted for row in results[request].values]
    files.write_table(snapshot.directory / files.VALIDATION, pa.Table.from_pylist(rows, schema))
