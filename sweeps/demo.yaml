description: Algorithm 1 against random features and the NTK, in about two minutes
target.power: 2
d: [8, 12, 16, 20, 24]
seed: range(3)
n_test: 8192
stop: {metric: test_mse, threshold: 0.3}

blocks:
  - trainer: layerwise
    seed: range(5)
    n: ladder(d**3/4, 32*d**3, 8)
  - trainer: random_features
    n: ladder(d**3/4, 8*d**3, 6)
  - trainer: ntk
    trainer.ridge: 0
    n: [256, 512, 1024, 2048, 4096]
  - trainer: ntk_predicted
    trainer.ridge: 0
    seed: 0
    n: ladder(d**3/4, 32*d**3, 22)
    stop.rungs: 6
