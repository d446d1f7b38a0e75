# Do PCS's heuristics find the frontier sooner than sampling raw settings, and how much does the sampler matter?
# About 46,000 evaluations.
# On a Philly trace: --set workload.trace=philly-0e4a51.csv --set workload.curves=speedup-curves.csv
name: wfq-heuristics
workload:
  synthetic: {kind: gpu, jobs: 2001, load: 1.1}
  limit: 2001
cluster: {gpus: 64}
objectives: [jct.avg, pred_error.avg]
baselines: [fifo, srsf, afs, themis]
budget: 1024
seeds: [0, 1, 2, 3, 4]
searches:
  auto: {space: wfq, sampler: auto}
  heuristic random: {space: wfq-heuristic, sampler: random}
  heuristic optuna.nsga2: {space: wfq-heuristic, sampler: optuna.nsga2}
  heuristic pymoo.nsga2: {space: wfq-heuristic, sampler: pymoo.nsga2}
  heuristic pymoo.spea2: {space: wfq-heuristic, sampler: pymoo.spea2}
  raw random: {space: wfq-raw, sampler: random}
  raw optuna.nsga2: {space: wfq-raw, sampler: optuna.nsga2}
  raw pymoo.nsga2: {space: wfq-raw, sampler: pymoo.nsga2}
  raw pymoo.spea2: {space: wfq-raw, sampler: pymoo.spea2}
