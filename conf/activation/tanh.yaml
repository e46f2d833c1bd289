# tanh in both layers.
defaults:
  - paper
  - _self_

sigma1: tanh
sigma2: tanh
coefficients: []
