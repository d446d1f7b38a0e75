# Search around a Slurm site's own settings. `schedfront init FOLDER` writes such a file for yours.
workload: {trace: ../tests/simcore/site/recordings/wide-1}   # 600 jobs that a real Slurm ran on 64 nodes
objectives: [wait.avg, wait.p99]
constraints: ["wait.max <= 1.5 * current in 7 of 8 periods"]
validation: {holdout: 0.3}
budget: 128
