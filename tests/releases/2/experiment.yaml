# 240 jobs over 25.9 h, offering this cluster a load of 0.90.
name: jobs

workload:  # paths are relative to this file
  trace: jobs.sacct

cluster: {nodes: 64}
# A plain replay usually understates waits. Run `schedfront calibrate LOG --out site.yaml`, check
# that file, and write this one again with `schedfront init LOG --cluster site.yaml`.

# Your own settings as the first baseline, and as the starting point of `pick --format slurm`:
# current: slurm.conf

# Metrics. Those marked * take .avg, .max, .sum or a percentile such as .p99.
#   jct*               Completion time: from submission to the end
#   wait*              Wait: from submission to the start
#   bounded_slowdown*  Slowdown: time in the system over run time, with short runs rounded up; 1 means no wait
#   weighted_wait      Size-weighted wait: the mean wait, with jobs counted by their node-seconds
#   user_wait*         Per-user wait: each user's own mean wait
#   backfill_tests     Backfill work: jobs that Slurm's backfill tests in an hour
#   backfill_depth     Backfill depth: the most jobs that Slurm's backfill tests in one cycle
#   start_error*       Start-time error: how far the start is from the one predicted on arrival
#   wait_bound*        Quoted wait: the 95% bound on the job's wait, given on arrival
#   wait_bound_loss*   Quote error: how loose or wrong the quoted wait was, as its pinball loss
#   utilization        Utilisation: the share of the nodes in use
#   bb_utilization     Burst-buffer use: the share of the burst buffer in use
#   ssd_utilization    SSD use: the share of local SSD that running jobs asked for
#   ssd_waste          SSD waste: the share of local SSD held but not asked for
#   cap_success        Time under the cap: the share of time at or under the power cap
#   peak_power         Peak power: the highest total draw
#   power_error*       Power error: how far the job's power was from its estimate when it started
#   makespan           Makespan: from the first arrival to the last end
objectives: [bounded_slowdown.avg, wait.max]

# Limits are absolute, or relative to a baseline. One that holds in most periods tends to hold on later jobs.
constraints: ["wait.max <= 1.5 * baseline in 7 of 8 periods"]

# Gains are told against the first.
baselines: {slurm: {policy: slurm}, easy: easy, sjf: sjf, wfp: wfp}

budget: 512  # evaluations for each search and seed; raise it and run again to extend the run
seeds: [0]

# Spaces, the default first: slurm-patch, batch, bbsched, power, slurm.
# Samplers: auto, random, sobol, optuna.tpe, optuna.nsga2, pymoo.nsga2, pymoo.nsga3, pymoo.spea2, pymoo.smsemoa.
searches:
  default: {space: slurm-patch, sampler: auto}  # round changes to slurm.conf; the run ends in a patch

# Search on the earlier jobs, and test the frontier on the later ones.
validation: {holdout: 0.3}
