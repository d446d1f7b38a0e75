# Search the built-in policies for a metric of your own.
workload: {synthetic: {kind: hpc, jobs: 1000}}   # or trace: your log
cluster: {nodes: 64}
own_metrics: {prompt_share: "promptness:prompt_share"}
objectives: [prompt_share, wait.max]
maximize: [prompt_share]
budget: 64
