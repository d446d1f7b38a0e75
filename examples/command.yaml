# Search any program that reads one JSON object and prints another.
evaluator:
  command: python3 checkpoints.py
  time_limit: 30s
parameters:
  interval_s: {low: 60, high: 36000, log: true}
  compress: [true, false]
objectives: [lost_share, written_gb_per_day]
budget: 48
