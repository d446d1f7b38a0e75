# How much waiting does it cost to stay under a power cap, when jobs' power must be learned?
# The whole machine draws like Mira, about 3.15 MW when full. On a real log: --set workload.trace=theta_2022.swf.gz
name: power-cap
workload:
  synthetic: {kind: hpc, jobs: 4000, load: 0.7}
  power: true
cluster: {nodes: from_log, power_cap_w: 2800000}
objectives: [cap_success, wait.avg]
metrics: [wait.max, power_error.avg]
baselines:
  easy: {policy: easy, power_knowledge: learned}
  power_aware: power_aware
  oracle: {policy: power_aware, power_knowledge: exact}
budget: 128
searches:
  power: {space: power}
