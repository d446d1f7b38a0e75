policy: wfq
thresholds: [955300.0]
weights: [0.9695, 0.030502]
min_efficiency: 0.0
relax_step: 0.505
