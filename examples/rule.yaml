# Search the parameters of a priority rule of your own, under EASY.
workload: {synthetic: {kind: hpc, jobs: 1000}}   # or trace: your log
cluster: {nodes: 64}
priority_rule: ageing:priority
parameters:
  patience_s: {low: 600, high: 6000000, log: true}
  width: {low: -1, high: 1}
objectives: [bounded_slowdown.avg, wait.max]
budget: 64
