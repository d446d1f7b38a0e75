"""Min-cost flow: the graph and its solvers."""
