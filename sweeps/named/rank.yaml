description: How n* grows with the number r of features, for Algorithm 1 and the refined method
# Blocks meet the paper's assumptions at every r. From r = 4 to 7 they need d to be a multiple of 8.
target.features: blocks
target.power: 2
d: [8, 16, 24, 32]
n_test: 4096
stop: {metric: test_mse, threshold: 0.1, rungs: 1}

blocks:
  # Infinite widths, so that no error floor rises with r.
  - trainer: layerwise
    network: {m1: inf, m2: inf}
    trainer.n2: min(n/2,8192)
    target.r: [1, 2, 4, 7]
    seed: range(3)
    n: ladder(d**3/2, 32*d**3, 7)
    stop.refine: 1
  # Each r has the same rungs in units of rD. Two bisections place the jump within 9%.
  - &refined
    trainer: refined
    trainer.cg_steps: 10
    target.r: 1
    seed: range(5)
    n: ladder(D, 8*D, 7)
    stop.refine: 2
  - {<<: *refined, target.r: 2, n: "ladder(2*D, 16*D, 7)"}
  - {<<: *refined, target.r: 4, n: "ladder(4*D, 32*D, 7)"}
  - {<<: *refined, target.r: 7, n: "ladder(7*D, 56*D, 7)"}
