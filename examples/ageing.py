"""A priority rule: a function of a job's features and of searched parameters. The highest goes first."""

import math


def priority(wait: float, nodes: float, requested_time: float, patience_s: float, width: float) -> float:
    return wait / patience_s + width * math.log(nodes) - math.log(requested_time)
