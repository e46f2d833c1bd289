# relu in both layers.
defaults:
  - paper
  - _self_

sigma1: relu
sigma2: relu
coefficients: []
