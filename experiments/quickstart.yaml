# How much predictability does a shorter completion time cost? A generated GPU workload; nothing to download.
name: quickstart
workload:
  synthetic: {kind: training, jobs: 3000, load: 1.2}
cluster: {gpus: 64}
objectives: [jct.avg, pred_error.avg]
baselines: [fifo, srsf]
budget: 256
seeds: [0, 1]
searches:
  default: {space: wfq, sampler: auto}
  random: {space: wfq-raw, sampler: random}
validation: {holdout: 0.3}
