# Search a Python function of your own.
evaluator: batching:serve
parameters:
  batch: {low: 1, high: 256, log: true, integer: true}
  linger_ms: {low: 0, high: 50}
  precision: [half, full]
objectives: [latency_ms, throughput]
maximize: [throughput]
baselines:
  today: {batch: 8, linger_ms: 20, precision: full}
budget: 128
