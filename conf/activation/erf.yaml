# erf in both layers.
defaults:
  - paper
  - _self_

sigma1: erf
sigma2: erf
coefficients: []
