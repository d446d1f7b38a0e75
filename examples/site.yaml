# Search around a Slurm site's own settings. `schedfront init FOLDER` writes such a file for yours.
workload: {trace: site}   # 8,000 generated jobs on 64 nodes, whose backfill is badly set
objectives: [wait.avg, wait.p99]
constraints: ["wait.max <= 1.1 * current in 7 of 8 periods"]
budget: 96
