# Which sampler finds BBSched's frontier soonest?
# On a real log: --set workload.trace=theta_2022.swf.gz
name: bbsched-samplers
workload:
  synthetic: {kind: hpc, jobs: 4000, load: 0.85}
  burst_buffer: {mix: S4, load: 0.85}
cluster: {nodes: from_log, bb_gb: 1260000}
objectives: [wait.avg, wait.max]
baselines: [easy, bbsched]
budget: 256
seeds: [0, 1, 2, 3, 4]
searches:
  auto: {space: bbsched, sampler: auto}
  random: {space: bbsched, sampler: random}
  optuna.tpe: {space: bbsched, sampler: optuna.tpe}
  optuna.nsga2: {space: bbsched, sampler: optuna.nsga2}
  pymoo.nsga2: {space: bbsched, sampler: pymoo.nsga2}
  pymoo.spea2: {space: bbsched, sampler: pymoo.spea2}
