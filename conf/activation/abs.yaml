# abs in both layers.
defaults:
  - paper
  - _self_

sigma1: abs
sigma2: abs
coefficients: []
