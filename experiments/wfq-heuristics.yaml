# Do PCS's heuristics find the frontier sooner than sampling thresholds and weights directly?
# On a Philly trace: --set workload.trace=philly-0e4a51.csv --set workload.curves=speedup-curves.csv
name: wfq-heuristics
workload:
  synthetic: {kind: gpu, jobs: 2001, load: 1.1}
  limit: 2001
cluster: {gpus: 64}
objectives: [jct.avg, pred_error.avg]
baselines: [fifo, srsf, afs, themis]
budget: 1024
seeds: [0, 1, 2]
searches:
  heuristic: {space: wfq-heuristic, sampler: pymoo.spea2}
  random: {space: wfq-raw, sampler: random}
