# Four objectives: half the nodes have 128 GB of local SSD, and half 256 GB.
# On a real log: --set workload.trace=theta_2022.swf.gz
name: bbsched-ssd
workload:
  synthetic: {kind: hpc, jobs: 4000, load: 0.85}
  burst_buffer: {mix: S2, load: 0.85}
  ssd: {large_share: 0.5}
cluster: {nodes: from_log, bb_gb: 1260000, ssd_gb: {128: 0.5, 256: 0.5}}
objectives: [utilization, bb_utilization, ssd_utilization, ssd_waste]
metrics: [wait.avg, wait.max]
baselines: [easy, weighted, constrained, bin_packing, bbsched]
budget: 128
searches:
  bbsched: {space: bbsched}
