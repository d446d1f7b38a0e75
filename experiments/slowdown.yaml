# Favouring short jobs lowers slowdown. What does it do to the longest wait?
# On a real log: --set workload.trace=KTH-SP2-1996-2.1-cln.swf.gz
name: slowdown
workload:
  synthetic: {kind: hpc, jobs: 12000, load: 0.75}
cluster: {nodes: from_log}
objectives: [bounded_slowdown.avg, wait.max]
baselines: [easy, sjf, wfp]
budget: 512
validation: {holdout: 0.3, loads: [0.6, 0.85]}
