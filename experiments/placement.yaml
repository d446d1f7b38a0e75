# Waiting for a machine near the data saves traffic between racks. What does it do to completion times?
name: placement
workload:
  synthetic: {kind: tasks, jobs: 300, load: 0.6}
cluster: {machines: 48, slots: 2, machines_per_rack: 8}
objectives: [jct.avg, cross_rack_gb]
metrics: [locality, preemptions.sum]
baselines: [greedy, quincy, load_spreading, network_aware]
budget: 128
validation: {holdout: 0.3}
