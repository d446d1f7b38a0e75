# How much predictability does a shorter completion time cost? A generated GPU workload; nothing to download.
name: quickstart
workload:
  synthetic: {kind: gpu, jobs: 1500, load: 1.1}
cluster: {gpus: 64}
objectives: [jct.avg, pred_error.avg]
baselines: [fifo, srsf]
budget: 256
seeds: [0, 1]
searches:
  default: {space: wfq, sampler: auto}
  random: {space: wfq-raw, sampler: random}
validation: {holdout: 0.3}
