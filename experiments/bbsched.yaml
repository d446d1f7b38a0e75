# BBSched's settings against the seven comparison settings of Fan et al. (HPDC 2019).
# Other scenarios: --set workload.burst_buffer.mix=S1 (or S2, S3). On a real log: --set workload.trace=theta_2022.swf.gz
name: bbsched
workload:
  synthetic: {kind: hpc, jobs: 4000}
  load: 1.0  # only a machine that cannot keep up can gain utilisation
  burst_buffer: {mix: S4, load: 1.0}
cluster: {nodes: from_log, bb_gb: 1260000}
objectives: [utilization, bb_utilization, wait.avg]
metrics: [wait.max]
baselines:
  in_order: easy
  weighted: {policy: weighted, node_weight: 0.5}
  weighted_cpu: {policy: weighted, node_weight: 0.8}
  weighted_bb: {policy: weighted, node_weight: 0.2}
  constrained_cpu: {policy: constrained, maximize: nodes}
  constrained_bb: {policy: constrained, maximize: bb}
  bin_packing: bin_packing
  bbsched: bbsched
budget: 128
searches:
  bbsched: {space: bbsched}
