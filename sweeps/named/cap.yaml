description: Algorithm 1 with smaller caps on its second stage than the separation has
trainer: layerwise
target.power: 4
network: {m1: inf, m2: inf}
trainer.n2: ["min(n/2,4096)", "min(n/2,8192)"]
d: [8, 12, 16, 24, 32]
n: ladder(3*d**3, 48*d**3, 9)
seed: range(3)
n_test: 8192
stop: {metric: test_mse, threshold: 0.1, rungs: 1}
