"""Whether supplies can reach demands at all, by Dinic's blocking flows. Both solvers assume that they can."""

from simcore.kernel.jit import NONE, kernel, step
from simcore.placement.flow.graph import Graph, activate, activate_all, next_active, push, tail_of


@step
def _layer(graph: Graph) -> bool:
    """Number nodes by their distance from any excess. Returns whether some deficit is in reach."""
    nodes, reached = graph.nodes, False
    for node in range(graph.meta[0].nodes):
        nodes[node].seen, nodes[node].current = 0 if nodes[node].excess > 0 else NONE, nodes[node].first
    activate_all(graph)
    while graph.meta[0].waiting:
        this = nodes[next_active(graph)]
        reached |= this.excess < 0
        arc = this.first
        while arc != NONE:
            if nodes[graph.arcs[arc].head].seen == NONE:
                nodes[graph.arcs[arc].head].seen = this.seen + 1
                activate(graph, graph.arcs[arc].head)
            arc = graph.arcs[arc].next
    return reached


@step
def _drain(graph: Graph, source: int) -> None:
    """Send the source's excess down the layers, until it is gone or every way is blocked."""
    nodes, path, depth, node = graph.nodes, graph.stack, 0, source
    while nodes[source].excess > 0:
        this = nodes[node]
        if this.excess < 0:
            amount = min(nodes[source].excess, -this.excess)
            for index in range(depth):
                amount = min(amount, graph.arcs[path[index]].residual)
            for index in range(depth):
                if graph.arcs[path[index]].residual == amount:
                    nodes[tail_of(graph, path[index])].current = graph.arcs[path[index]].next
                push(graph, path[index], amount)
            depth, node = 0, source
        elif this.current == NONE:
            if depth == 0:
                return
            this.seen, depth = NONE, depth - 1
            node = tail_of(graph, path[depth])
        elif nodes[graph.arcs[this.current].head].seen == this.seen + 1:
            path[depth], depth, node = this.current, depth + 1, graph.arcs[this.current].head
        else:
            this.current = graph.arcs[this.current].next


@kernel
def is_feasible(graph: Graph) -> bool:
    """Spoils the graph's flow, so give it a copy."""
    while _layer(graph):
        for node in range(graph.meta[0].nodes):
            _drain(graph, node)
    activate_all(graph)
    return graph.meta[0].waiting == 0
