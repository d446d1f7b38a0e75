# Search around a Kueue cluster's quotas. `schedfront init FOLDER` writes such a file for yours.
workload: {trace: kueue}   # four teams' queues, and four weeks of generated jobs in a plain log
objectives: [wait.avg, wait.p99]
metrics: [lost_gpu_hours.sum]
constraints: ["wait.avg <= 1.2 * current + 30m for every team", "preemption_loops.sum <= current"]
validation: {holdout: 0.3}
budget: 96
