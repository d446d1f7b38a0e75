"""Who may preempt whom, and which of them are stopped."""

from tests.simcore.site.naive.choice import choose


def _mode(request):
    own = request.job.qos if request.site.preempt_type == "qos" else request.partition
    return own.preempt_mode or request.site.preempt_mode


def may_preempt(request, other):
    if request.site.preempt_type == "qos":
        return other.job.qos.name in request.job.qos.preempts
    return (
        request.site.preempt_type != "none" and request.partition.tier > other.partition.tier and _mode(other) != "off"
    )


def depth(site, qos):
    """The longest chain of QOS that preempt one another down to this."""
    above = [other for other in site.qos.values() if qos.name in other.preempts and site.preempt_type == "qos"]
    return max((1 + depth(site, other) for other in above), default=0)


def _importance(run):
    request = run.request
    rank = request.job.qos.priority if request.site.preempt_type == "qos" else request.partition.tier
    return (0, 0) if run.stopped else (rank, len(run.shares)), run.job.order


def _enough_of(state, request, nodes, victims):
    """The fewest, from the first, without which the job fits, and where."""
    for count in range(1, len(victims) + 1):
        if picks := choose(request, nodes, [run for run in state.runs if run not in victims[:count]]):
            return victims[:count], picks
    return [], {}


def preempt(state, request, nodes):
    """Make way for a job, and return where.

    The least important go first. Twice more, the last that was needed leads, and then those most in the way.
    """
    victims = [run for run in state.runs if may_preempt(request, run.request) and run.shares.keys() & nodes]
    victims.sort(key=_importance)
    needed, picks = _enough_of(state, request, nodes, victims)
    for _ in range(min(len(victims), 3) - 1):
        if needed:
            overlap = {run: len(run.shares.keys() & picks) for run in needed}
            victims = [needed[-1], *sorted(needed[:-1], key=overlap.get, reverse=True), *victims[len(needed) :]]
            needed, picks = _enough_of(state, request, nodes, victims)
    for run in needed:
        if run.shares.keys() & picks:
            again = _mode(run.request) == "requeue" and state.site.may_requeue(run.job)
            state.stop(run, again, "preempted and requeued" if again else "preempted and cancelled")
    return picks
