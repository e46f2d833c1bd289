# The inner activation Q3, for cubic features.
defaults:
  - paper
  - _self_

coefficients: [0.0, 0.0, 0.0, 1.0]
