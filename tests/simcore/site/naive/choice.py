"""Which nodes a job is given, now or once others have ended."""

import math

from tests.simcore.site.naive.request import round_up


def choose(request, nodes, runs):
    """The CPUs that it would take on each of some of these nodes, or None."""
    offers, site = request.offers(nodes, runs), request.site
    if site.version >= (25, 11) and request.max_nodes == 1:
        fitting = [node for node in offers if offers[node] >= request.cpus]
        first = min(fitting, key=lambda node: site.nodes[node].weight, default=None)
        return None if first is None else {first: _take(request, first, offers[first], {})}
    while (picks := _fill(request, offers)) is None and len(offers) > request.max_nodes:
        smallest = [node for node in offers if offers[node] == min(offers.values())]
        for node in smallest[: len(offers) - request.max_nodes]:
            del offers[node]
    return picks


def _take(request, node, offer, picks):
    """All that is still wanted, but for a task on each node that must follow."""
    if request.exclusive:
        return offer
    task, threads = request.cpus_per_node or request.job.cpus_per_task, request.threads(node)
    following = max(request.min_nodes - len(picks) - 1, 0)
    wanted = request.cpus - sum(picks.values()) - following * max(task, threads)
    return min(offer, round_up(max(wanted, task), threads))


def _stretches(site, offers):
    """Of consecutive nodes of one weight."""
    stretches = []
    for node in offers:
        if node - 1 in offers and site.nodes[node - 1].weight == site.nodes[node].weight:
            stretches[-1].append(node)
        else:
            stretches.append([node])
    return stretches


def _best_stretch(request, offers, stretches, cpus, nodes):
    """Of the lightest: the smallest that covers what remains, or else the largest."""

    def misfit(stretch):
        total = sum(offers[node] for node in stretch)
        covers = total >= cpus and len(stretch) >= nodes
        return request.site.nodes[stretch[0]].weight, not covers, total if covers else -total

    return min(stretches, key=misfit)


def _fill(request, offers):
    picks, stretches = {}, _stretches(request.site, offers)

    def may_take(node):
        """The last node that it is allowed must take all the rest."""
        room = request.max_nodes - len(picks)
        return room > 1 or (room == 1 and offers[node] >= request.cpus - sum(picks.values()))

    while possible := [stretch for stretch in stretches if any(map(may_take, stretch))]:
        cpus, nodes = request.cpus - sum(picks.values()), request.min_nodes - len(picks)
        stretch = _best_stretch(request, offers, possible, cpus, nodes)
        stretches.remove(stretch)
        if nodes <= 1 and (sufficient := [node for node in stretch if offers[node] >= cpus]):
            stretch = [min(sufficient, key=offers.get)]
        for node in filter(may_take, stretch):
            picks[node] = _take(request, node, offers[node], picks)
            if sum(picks.values()) >= request.cpus and len(picks) >= request.min_nodes:
                return picks
    return None


def future_start(request, nodes, runs, now):
    """When and where a job that must wait could start, if runs end at their limits. They are taken in batches."""
    site, left = request.site, sorted(runs, key=lambda run: (run.due, run.job.order))
    ended, window = [], 30
    while left:
        run = left.pop(0)
        in_the_way = bool(run.shares.keys() & nodes)
        ended += [run] * in_the_way
        if not ended:
            continue
        edge = ended[0].due // 30 * 30 + 30
        if not left or (in_the_way and (site.linear or left[0].due > edge + window)):
            if picks := choose(request, nodes, left):
                if site.version >= (24, 11):
                    ended = [run for run in ended if run.shares.keys() & picks]
                return max([now + 1, *(run.due for run in ended)]), picks
            window = _wider(site, window)
            while left and left[0].due > edge + window:
                window = _wider(site, window)
    return math.inf, None


def _wider(site, window):
    return window + (site.parameter("bf_window_linear") or window)
