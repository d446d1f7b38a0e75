"""The audit that goes with a run or a verification."""

from typing import Any

from search.driver.events import Listener, Notice, Stage
from simcore.inputs.errors import InputError
from simcore.model.scenario import Scenario


def audit_of(scenario: Scenario, tell: Listener, first: int = 0) -> dict[str, Any] | None:
    """Of the jobs from `first` on. None if the family has no audit, or the log does not allow one."""
    if scenario.family.audit is None:
        return None
    tell(Stage("auditing"))
    try:
        return scenario.family.audit(scenario.workload.take(slice(first, None)), lambda done, total: None)
    except InputError as error:
        tell(Notice(f"there is no audit: {error}"))
        return None
