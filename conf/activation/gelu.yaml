# gelu in both layers.
defaults:
  - paper
  - _self_

sigma1: gelu
sigma2: gelu
coefficients: []
